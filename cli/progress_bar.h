#pragma once

#include <chrono>

#include "onnxq/onnxq.h"

namespace onnxq {

// One line on standard error, drawn only if that is a terminal, and erased on destruction.
class ProgressBar {
 public:
  ProgressBar();
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  // Cheap to call often: it draws at most ten times a second.
  void update(const Progress& progress);

 private:
  bool is_enabled_;
  bool is_drawn_ = false;
  std::chrono::steady_clock::time_point last_drawn_;
};

}  // namespace onnxq
