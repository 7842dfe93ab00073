// One product may compute several weights' results side by side, and after them those of their refinements.
#pragma once

#include <cstdint>
#include <span>

#include "quantize/codecs/codec.h"

namespace onnxq {

// [..., channels + refined] -> [..., channels]. The first channels are those that are refined.
ValueId add_refinements(Builder& builder, ValueId whole, std::int64_t channels, std::int64_t refined);

// Defines `outputs` as the parts of `widths`. What is refined, if anything, is one of those parts.
void split_joined(Builder& builder, ValueId whole, Dims widths, const Refined& refined,
                  std::span<const ValueId> outputs);

}  // namespace onnxq
