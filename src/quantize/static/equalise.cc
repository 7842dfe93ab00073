#include "quantize/static/equalise.h"

#include <algorithm>

#include "quantize/static/filters.h"

namespace onnxq {
namespace {

// The readers' filters shrink by the factor, and so lose what the channel gains.
constexpr double kLargestFactor = 4;

}  // namespace

std::vector<ValueId> stretched_values(const IntegerNode& conv, const Usage& usage,
                                      const std::function<const IntegerNode*(const Node&)>& member_of) {
  if (!conv.node->is("Conv") || member_of(*conv.node) == nullptr || !usage.producer(conv.output)->is("Relu")) return {};
  std::vector<ValueId> values = {conv.output};
  for (std::size_t index = 0; index < values.size(); ++index) {
    if (usage.is_output(values[index])) return {};
    for (const Use& use : usage.readers(values[index])) {
      const IntegerNode* reader = use.input == 0 ? member_of(*use.node) : nullptr;
      if (reader == nullptr) return {};
      if (use.node->is("MaxPool")) {
        values.push_back(reader->output);
      } else if (!use.node->is("Conv") || input_channels(*reader) != conv.weight->dims[0]) {
        return {};
      }
    }
  }
  values.push_back(usage.producer(conv.output)->input(0));
  return values;
}

float stretch_factor(double bound, double top) {
  // A channel that is always zero gains nothing.
  return bound > 0 && bound < top ? static_cast<float>(std::min(top / bound, kLargestFactor)) : 1;
}

}  // namespace onnxq
