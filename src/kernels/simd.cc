#include "kernels/simd.h"

#include <algorithm>
#include <atomic>
#include <cctype>
#include <cstdint>
#include <cstdlib>

#include "base/error.h"
#include "kernels/dispatch.h"

namespace onnxq {
namespace {

// Highway's bit for the target in use, or 0 before the first use.
std::atomic<std::int64_t>& current_target() {
  static std::atomic<std::int64_t> target = 0;
  return target;
}

const std::vector<std::int64_t>& available_targets() {
  static const std::vector<std::int64_t> targets = [] {
    const std::vector<std::int64_t> supported = hwy::SupportedAndGeneratedTargets();
    // Under GCC, Highway denies NEON to a processor without AES, such as a Raspberry Pi 4's. The kernels use no AES.
    return supported.empty() ? std::vector<std::int64_t>{HWY_STATIC_TARGET} : supported;
  }();
  return targets;
}

std::int64_t find_target(std::string_view name) {
  const auto upper = [](unsigned char letter) { return std::toupper(letter); };
  std::string names;
  for (const std::int64_t target : available_targets()) {
    const std::string_view candidate = hwy::TargetName(target);
    if (std::ranges::equal(name, candidate, {}, upper, upper)) return target;
    names += formatted("{}{}", names.empty() ? "" : ", ", candidate);
  }
  fail_usage(formatted("the instruction set {} is not available on this machine", quote(name)),
             formatted("unset ONNXQ_SIMD, or set it to one of: {}", names));
}

std::int64_t chosen_target() {
  std::int64_t target = current_target().load(std::memory_order_relaxed);
  if (target != 0) return target;
  const char* name = std::getenv("ONNXQ_SIMD");
  target = name != nullptr && *name != '\0' ? find_target(name) : available_targets().front();
  current_target().store(target, std::memory_order_relaxed);
  return target;
}

}  // namespace

std::vector<std::string> simd_targets() {
  std::vector<std::string> names;
  for (const std::int64_t target : available_targets()) names.emplace_back(hwy::TargetName(target));
  return names;
}

std::string simd_target() { return hwy::TargetName(chosen_target()); }

void force_simd_target(std::string_view name) { current_target() = name.empty() ? 0 : find_target(name); }

std::size_t kernels::dispatch_index() {
  hwy::ChosenTarget choice;
  choice.Update(chosen_target());
  // A build for a single target has tables of one entry.
  return (HWY_TARGETS & (HWY_TARGETS - 1)) == 0 ? 0 : choice.GetIndex();
}

}  // namespace onnxq
