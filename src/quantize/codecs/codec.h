#pragma once

#include <map>
#include <memory>
#include <string>

#include "analyse/weights.h"
#include "graph/builder.h"
#include "quantize/balance.h"
#include "quantize/codecs/activations.h"
#include "quantize/context.h"
#include "quantize/scheme.h"

namespace onnxq {

// The one quantized copy of a weight, and the operators that read it. The values are the weight's times its factors.
class Codec {
 public:
  Codec() = default;
  virtual ~Codec() = default;
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;

  // A value and its type.
  struct Result {
    ValueId value = kAbsent;
    ElementType type = ElementType::kFloat;
  };

  // The product of `operand` [..., depth] and the weight as [depth, channels]. The refinements follow the channels.
  virtual Result multiply(Builder& builder, Activations& activations, const Operand& operand) = 0;
  // The channels at `indices`, in float32.
  virtual ValueId look_up(Builder& builder, ValueId indices) = 0;
  // The whole weight in its own shape, in float32. Runtimes compute this once, at load.
  virtual ValueId unpack() = 0;
};

// Constants that several weights use, by a key that says what they hold.
using SharedConstants = std::map<std::string, ValueId>;

// The channels that are stored again, with their rounding errors.
struct Refined {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

struct CodecRequest {
  const Weight& weight;
  Scheme scheme;
  Balance balance;
  Builder prologue;  // For what depends on the weight alone: these nodes go first in the main graph.
  SharedConstants& shared;
  RewriteContext& context;
  Refined refined;
};

// For the schemes in blocks.
std::unique_ptr<Codec> make_block_codec(const CodecRequest& request);
// For a matrix that fills its blocks of 4 or 8 bits, and its bytes of zero points. Needs opset 21.
std::unique_ptr<Codec> make_standard_block_codec(const CodecRequest& request);

}  // namespace onnxq
