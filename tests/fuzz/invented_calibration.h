#pragma once

#include <cstdint>
#include <filesystem>

namespace onnxq::fuzz {

// Writes a calibration file that fits `model`, and returns its path. Nothing is run: `seed` chooses the statistics,
// among them very small, very large and impossible ones. Throws if the model is refused.
std::filesystem::path invent_calibration(const std::filesystem::path& model, std::uint32_t seed);

}  // namespace onnxq::fuzz
