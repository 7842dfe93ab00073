#include "models/request.h"

#include <algorithm>

#include "base/choices.h"
#include "base/text.h"
#include "checkpoint/unsupported.h"

namespace onnxq::models {

void Request::require(std::initializer_list<Task> tasks) const {
  if (std::ranges::count(tasks, task) > 0) return;
  std::vector<std::string_view> names;
  for (const Task offered : tasks) names.push_back(task_name(offered));
  throw Unsupported(formatted("{}: onnxq builds {} with --task {}, and not for {}", printable_path(folder),
                              quote(config.text("model_type", "")), joined(names, " or "), task_name(task)));
}

}  // namespace onnxq::models
