#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "analyse/probe.h"
#include "encode/encoders.h"
#include "options/settings.h"

namespace onnxq {

// What the rewrites of one variant work with, and what they have to tell the user.
struct RewriteContext {
  const Settings& settings;
  Encoders& encoders;
  Probe& probe;
  // From Statistics::magnitudes(). Values that rewrites have made lie past its end.
  std::span<const float> observed;

  // From Hazards::needs_float32, and as short as `observed`. Null under compat.
  const std::vector<bool>* needs_float32 = nullptr;

  // Tensors that must be stored exactly as they are.
  std::unordered_set<const Bytes*> pinned;
  // Why a tensor stays as it is, worded to follow "kept in float32: ". The summary shows it for large ones.
  std::unordered_map<const Bytes*, std::string> kept_reasons;
  std::vector<std::string> warnings;
};

}  // namespace onnxq
