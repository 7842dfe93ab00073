// Blocks of 4 or 2 bits. Products use MatMulNBits or MatMulBnb4. Lookups and unpacking read the same bytes with
// standard operators, since no gather of blocks loads everywhere: each byte indexes a table of the levels that it
// packs.
#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "options/target.h"
#include "quantize/codecs/codec.h"

namespace onnxq {
namespace {

constexpr std::array<float, 16> kNf4Levels = {
    -1.0F,      -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0.0F,
    0.0795803F, 0.1609302F,  0.2461123F,   0.33791524F, 0.44070983F,  0.562617F,    0.72295684F,   1.0F};
// Codes from 8 on are these, negated.
constexpr std::array<float, 8> kFp4Levels = {0.0F, 1.0F / 192, 2.0F / 3, 1.0F, 1.0F / 3, 1.0F / 2, 1.0F / 6, 1.0F / 4};

constexpr int kPackingLevel = 4;

class BlockCodec final : public Codec {
 public:
  explicit BlockCodec(const CodecRequest& request)
      : weight_(request.weight),
        scheme_(request.scheme),
        settings_(request.context.settings),
        prologue_(request.prologue),
        shared_(request.shared),
        bits_(scheme_.storage == Scheme::Storage::kQ2 ? 2 : 4),
        blocks_(ceil_div(weight_.depth(), scheme_.block_size)) {
    const bool halves = weight_.tensor->type == ElementType::kHalf ||
                        suits_half(request.context.probe.facts(*weight_.tensor).extremes.largest_finite);
    scale_type_ = halves ? ElementType::kHalf : ElementType::kFloat;
    BlockTensors tensors = encode(request);
    multiplies_in_half_ = can_multiply_in_half();
    packing_ = choose_packing();
    if (packing_ == Packing::kFromInitializers && !settings_.computes_in_half()) {
      tensors.scales = tensors.wide_scales;
      scale_type_ = ElementType::kFloat;
    }

    const auto store = [&](std::string_view suffix, const TensorPtr& tensor) {
      const Dims by_channel = {weight_.channel_count(), tensor->elements() / weight_.channel_count()};
      return prologue_.constant(suffix, packing_ == Packing::kAfterFolding ? reshaped(tensor, by_channel) : tensor);
    };
    codes_ = store("quantized", tensors.codes);
    if (packing_ == Packing::kAfterFolding) codes_ = prologue_.reshape(codes_, tensors.codes->dims);
    scales_[scale_type_] = store("scales", tensors.scales);
    if (tensors.zero_points) zero_points_ = store("zero_points", tensors.zero_points);
  }

  Result multiply(Builder& builder, Activations& /*activations*/, const Operand& operand) override {
    std::vector<Attribute> attributes = {int_attribute("K", weight_.depth()),
                                         int_attribute("N", weight_.channel_count()),
                                         int_attribute("block_size", scheme_.block_size)};
    const ElementType type = multiplies_in_half_ && packing_ == Packing::kNone ? operand.type : ElementType::kFloat;
    std::vector<ValueId> inputs = {balanced(builder, operand, type), codes_, scales(type)};
    if (scheme_.is_bnb4()) {
      attributes.push_back(int_attribute("quant_type", scheme_.storage == Scheme::Storage::kNf4 ? 1 : 0));
      return {builder.op("MatMulBnb4", std::move(inputs), std::move(attributes), kMicrosoftDomain), type};
    }
    attributes.push_back(int_attribute("bits", bits_));
    if (zero_points_ != kAbsent) inputs.push_back(zero_points_);
    if (settings_.accuracy_level && (settings_.accuracy_level != kPackingLevel || packing_ != Packing::kNone)) {
      attributes.push_back(int_attribute("accuracy_level", *settings_.accuracy_level));
    }
    if (packing_ == Packing::kAfterFolding) {
      for (ValueId& input : std::span(inputs).subspan(2)) input = builder.reshape(input, {-1});
    }
    return {builder.op("MatMulNBits", std::move(inputs), std::move(attributes), kMicrosoftDomain), type};
  }

  ValueId look_up(Builder& builder, ValueId indices) override {
    const ValueId blocks = can_gather_blocks()
                               ? gather_block_quantized(builder, indices)
                               : decode(builder, [&](ValueId whole) { return builder.op("Gather", {whole, indices}); });
    const ValueId padded_depth = prologue_.constant("depth", make_int64s(Dims{blocks_ * scheme_.block_size}));
    const ValueId shape =
        builder.op("Concat", {builder.op("Shape", {indices}), padded_depth}, {int_attribute("axis", 0)});
    const ValueId rows =
        drop_padding(builder, builder.op("Reshape", {blocks, shape}), weight_.depth(), blocks_ * scheme_.block_size);
    if (weight_.tensor->rank() == 2) return rows;
    const ValueId row_shape = prologue_.constant("shape", make_int64s(std::span(weight_.tensor->dims).subspan(1)));
    return builder.op("Reshape", {rows, builder.op("Concat", {builder.op("Shape", {indices}), row_shape},
                                                   {int_attribute("axis", 0)})});
  }

  ValueId unpack() override {
    const std::int64_t padded_depth = blocks_ * scheme_.block_size;
    ValueId values = prologue_.reshape(decode(prologue_, [](ValueId whole) { return whole; }),
                                       {weight_.channel_count(), padded_depth});
    values = drop_padding(prologue_, values, weight_.depth(), padded_depth);
    if (weight_.channels.axis == Axis::kColumns) values = prologue_.transpose(values);
    return weight_.tensor->dims == Dims{weight_.channels.rows, weight_.columns()}
               ? values
               : prologue_.reshape(values, weight_.tensor->dims);
  }

 private:
  // At accuracy level 4, ONNX Runtime packs constant codes together with their scales and zero points at load. If those
  // are not constants of the node's own graph by then, it computes garbage and says nothing.
  enum class Packing : std::uint8_t {
    kNone,
    // All three are initializers, of the node's type.
    kFromInitializers,
    // Subgraphs share the stored tensors, and each has a Reshape that constant folding turns into a copy of its own.
    // The codes pass through a Reshape too, in the main graph: where folding is switched off, nothing is packed.
    kAfterFolding,
  };

  bool is_multiplied_in_subgraph() const {
    return std::ranges::any_of(
        weight_.readers, [](const Reader& reader) { return reader.role == Role::kProduct && reader.in_subgraph; });
  }

  // On the CPU, MatMulBnb4 has no float16 kernel, and that of MatMulNBits in 1.20.1 fails in nested subgraphs.
  bool can_multiply_in_half() const {
    return scheme_.is_blocks() && scale_type_ == ElementType::kHalf &&
           (settings_.computes_in_half() || !is_multiplied_in_subgraph());
  }

  // A runtime may move a float16 node to float32, and then its scales are no constants any more.
  Packing choose_packing() const {
    const Reader* product = weight_.reader(Role::kProduct);
    if (!scheme_.is_blocks() || scheme_.weight_only || settings_.accuracy_level != kPackingLevel ||
        product == nullptr || (product->type == ElementType::kHalf && multiplies_in_half_)) {
      return Packing::kNone;
    }
    if (!is_multiplied_in_subgraph()) return Packing::kFromInitializers;
    return settings_.computes_in_half() ? Packing::kNone : Packing::kAfterFolding;
  }

  std::int64_t per_byte() const { return 8 / bits_; }

  BlockTensors encode(const CodecRequest& request) const {
    const Channels& channels = weight_.channels;
    if (scheme_.is_bnb4()) {
      const Bnb4Tensors tensors = request.context.encoders.bnb4(
          weight_.tensor, {channels.rows, channels.axis, scheme_.block_size, scheme_.storage == Scheme::Storage::kNf4,
                           scale_type_, request.balance.factors});
      return {.codes = tensors.codes, .scales = tensors.absmax};
    }
    return request.context.encoders.blocks(
        weight_.tensor, {channels.rows, channels.axis, bits_, scheme_.block_size, scheme_.symmetric,
                         scheme_.rtn ? BlockSpec::Rule::kRound : BlockSpec::Rule::kSearch, scale_type_,
                         request.balance.factors, request.balance.importance, request.balance.hessian});
  }

  ValueId scales(ElementType type) {
    ValueId& value = scales_[type];
    if (value == kAbsent) value = prologue_.cast(scales_[scale_type_], scale_type_, type);
    return value;
  }

  float level(unsigned code) const {
    if (scheme_.storage == Scheme::Storage::kNf4) return kNf4Levels[code];
    if (scheme_.storage == Scheme::Storage::kFp4) return code < 8 ? kFp4Levels[code] : -kFp4Levels[code - 8];
    return static_cast<float>(code) - (scheme_.symmetric ? static_cast<float>(1 << (bits_ - 1)) : 0);
  }

  // [...] of bytes -> [..., per_byte] of levels
  ValueId levels(Builder& builder, ValueId bytes) {
    ValueId& table = shared_[scheme_text({.storage = scheme_.storage, .symmetric = scheme_.symmetric})];
    if (table == kAbsent) {
      std::vector<float> values;
      for (unsigned byte = 0; byte < 256; ++byte) {
        for (std::int64_t place = 0; place < per_byte(); ++place) {
          const std::int64_t shift = bits_ * (scheme_.is_bnb4() ? per_byte() - 1 - place : place);
          values.push_back(level((byte >> shift) % (1U << bits_)));
        }
      }
      table = prologue_.constant("levels", make_floats({256, per_byte()}, values));
    }
    return builder.op("Gather", {table, builder.cast(bytes, ElementType::kUint8, ElementType::kInt32)});
  }

  ValueId drop_padding(Builder& builder, ValueId padded, std::int64_t length, std::int64_t padded_length) {
    if (length == padded_length) return padded;
    if (builder.opset() >= 11) {
      const auto list = [&](std::int64_t value) { return prologue_.constant("bound", make_int64s(Dims{value})); };
      return builder.op("Slice", {padded, list(0), list(length), list(-1)});
    }
    // Older forms of Slice have no negative axes, and the rank of a lookup is not known.
    Dims kept(static_cast<std::size_t>(length));
    std::iota(kept.begin(), kept.end(), 0);
    return builder.op("Gather", {padded, prologue_.constant("kept", make_int64s(kept))}, {int_attribute("axis", -1)});
  }

  void prepare_decoding() {
    if (block_codes_ != kAbsent) return;
    const std::int64_t channels = weight_.channel_count();
    block_codes_ = scheme_.is_bnb4() ? prologue_.reshape(codes_, {channels, blocks_, scheme_.block_size / 2}) : codes_;
    block_scales_ = prologue_.reshape(scales(ElementType::kFloat), {channels, blocks_, 1, 1});
    if (zero_points_ == kAbsent) return;
    const std::int64_t padded_blocks = round_up(blocks_, per_byte());
    ValueId zeros = levels(prologue_, zero_points_);
    if (padded_blocks != blocks_)
      zeros = drop_padding(prologue_, prologue_.reshape(zeros, {channels, padded_blocks}), blocks_, padded_blocks);
    block_zeros_ = prologue_.reshape(zeros, {channels, blocks_, 1, 1});
  }

  // The values of the channels that `select` picks, as [..., blocks, bytes, per_byte].
  template <typename Select>
  ValueId decode(Builder& builder, const Select& select) {
    prepare_decoding();
    ValueId values = levels(builder, select(block_codes_));
    if (block_zeros_ != kAbsent) values = builder.op("Sub", {values, select(block_zeros_)});
    return builder.op("Mul", {values, select(block_scales_)});
  }

  // onnxruntime 1.26 misreads zero points whose rows are padded, as an odd number of blocks or a third axis makes them.
  bool can_gather_blocks() const {
    return traits(settings_.target).block_gather && scheme_.storage == Scheme::Storage::kQ4 &&
           (scheme_.symmetric || blocks_ % 2 == 0);
  }

  // As [..., padded depth].
  ValueId gather_block_quantized(Builder& builder, ValueId indices) {
    std::vector<ValueId> inputs = {codes_, scales(ElementType::kFloat)};
    if (zero_points_ != kAbsent) inputs.push_back(zero_points_);
    for (ValueId& input : inputs) input = prologue_.reshape(input, {weight_.channel_count(), -1});
    inputs.insert(inputs.begin() + 1, indices);
    return builder.op("GatherBlockQuantized", std::move(inputs),
                      {int_attribute("gather_axis", 0), int_attribute("quantize_axis", 1),
                       int_attribute("block_size", scheme_.block_size), int_attribute("bits", bits_)},
                      kMicrosoftDomain);
  }

  const Weight& weight_;
  Scheme scheme_;
  const Settings& settings_;
  Builder prologue_;
  SharedConstants& shared_;
  int bits_;
  std::int64_t blocks_;  // In each channel.
  ElementType scale_type_ = ElementType::kHalf;
  bool multiplies_in_half_ = false;
  Packing packing_ = Packing::kNone;
  ValueId codes_ = kAbsent;
  ValueId zero_points_ = kAbsent;
  std::map<ElementType, ValueId> scales_;
  // The same, shaped for decode().
  ValueId block_codes_ = kAbsent;
  ValueId block_scales_ = kAbsent;
  ValueId block_zeros_ = kAbsent;
};

}  // namespace

std::unique_ptr<Codec> make_block_codec(const CodecRequest& request) { return std::make_unique<BlockCodec>(request); }

}  // namespace onnxq
