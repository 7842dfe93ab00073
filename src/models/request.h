// What an architecture is given, and what it returns.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "checkpoint/config.h"
#include "models/module.h"
#include "models/part.h"
#include "models/task.h"

namespace onnxq::models {

struct Request {
  std::filesystem::path folder;
  Config config;
  Module root;
  Task task = Task::kFeatures;
  std::set<std::string> wanted;                        // The parts that are written only if asked for.
  bool fuses_cache = false;                            // Whether text generators may use GroupQueryAttention.
  std::vector<NamedSourcePtr>* other_files = nullptr;  // For those that are read besides the checkpoint's.

  // Throws Unsupported unless the task is one of these.
  void require(std::initializer_list<Task> tasks) const;
};

// By the name of the file, without ".onnx".
using Parts = std::map<std::string, ModelGraph>;

}  // namespace onnxq::models
