// Blocks of 2, 4 or 8 bits. Products use MatMulNBits or MatMulBnb4. Lookups and unpacking read the same bytes with
// standard operators, since no gather of blocks loads everywhere: each byte indexes a table of the levels that it
// packs.
#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <numeric>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/text.h"
#include "options/target.h"
#include "quantize/codecs/block_spec.h"

namespace onnxq {
namespace {

constexpr std::array<float, 16> kNf4Levels = {
    -1.0F,      -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0.0F,
    0.0795803F, 0.1609302F,  0.2461123F,   0.33791524F, 0.44070983F,  0.562617F,    0.72295684F,   1.0F};
// Codes from 8 on are these, negated.
constexpr std::array<float, 8> kFp4Levels = {0.0F, 1.0F / 192, 2.0F / 3, 1.0F, 1.0F / 3, 1.0F / 2, 1.0F / 6, 1.0F / 4};

constexpr int kPackingLevel = 4;
// Older forms of Slice have no negative axes and those of Pad no computed widths, and ranks are not known here.
constexpr std::int64_t kOpsetWithRankFreePadding = 11;
constexpr std::int64_t kWordBytes = 4;
constexpr int kLargestTjs3Block = 32;

class BlockCodec final : public Codec {
 public:
  explicit BlockCodec(const CodecRequest& request)
      : weight_(request.weight),
        scheme_(request.scheme),
        settings_(request.context.settings),
        prologue_(request.prologue),
        shared_(request.shared),
        bits_(scheme_.bits()),
        used_channels_(weight_.channel_count() + request.refined.count),
        parts_(meets_tjs3_kernel() ? ceil_div(scheme_.block_size, kLargestTjs3Block) : 1),
        block_size_(scheme_.block_size / parts_),
        blocks_(ceil_div(weight_.depth(), scheme_.block_size) * parts_),
        channels_(stored_channel_count()) {
    scale_type_ = block_scale_type(request);
    const BlockTensors tensors = encode(request);
    multiplies_in_half_ = can_multiply_in_half();
    packing_ = choose_packing();

    const bool is_local = packing_ == Packing::kInSubgraphs;
    const bool codes_fold = is_local || parts_ > 1 || (packing_ == Packing::kInMainGraph && folds_scales());
    const auto store = [&](std::string_view suffix, const TensorPtr& tensor) {
      const Dims by_channel = {channels_, tensor->elements() / channels_};
      return prologue_.constant(suffix, is_local ? reshaped(tensor, by_channel) : tensor);
    };
    codes_ = store("quantized", tensors.codes);
    if (codes_fold) {
      codes_ = prologue_.reshape(codes_, {channels_, blocks_, block_size_ / per_byte()});
    }
    scales_[scale_type_] = store("scales", tensors.scales);
    if (tensors.zero_points) zero_points_ = store("zero_points", tensors.zero_points);
    if (parts_ > 1) split_blocks();
  }

  Result multiply(Builder& builder, Activations& activations, const Operand& operand) override {
    // WebGPU in Transformers.js 3 multiplies the padding of the last block by whatever follows the row in its buffer.
    // That may be NaN, so it would not help if the padding stood for zero.
    const std::int64_t depth = meets_tjs3_kernel() ? padded_depth() : weight_.depth();
    std::vector<Attribute> attributes = {int_attribute("K", depth), int_attribute("N", channels_),
                                         int_attribute("block_size", block_size_)};
    const ElementType type = multiplies_in_half_ && packing_ == Packing::kNone ? operand.type : ElementType::kFloat;
    std::vector<ValueId> inputs = {add_padding(builder, activations.balanced(builder, operand, type), type, depth),
                                   codes_, scales(type)};
    if (scheme_.is_bnb4()) {
      attributes.push_back(int_attribute("quant_type", scheme_.storage == Scheme::Storage::kNf4 ? 1 : 0));
      return {builder.op("MatMulBnb4", std::move(inputs), std::move(attributes), kMicrosoftDomain), type};
    }
    attributes.push_back(int_attribute("bits", bits_));
    if (zero_points_ != kAbsent) inputs.push_back(zero_points_);
    if (settings_.accuracy_level && (settings_.accuracy_level != kPackingLevel || packing_ != Packing::kNone)) {
      attributes.push_back(int_attribute("accuracy_level", *settings_.accuracy_level));
    }
    if (packing_ == Packing::kInSubgraphs) {
      for (ValueId& input : std::span(inputs).subspan(2)) input = builder.reshape(input, {-1});
    }
    const ValueId product = builder.op("MatMulNBits", std::move(inputs), std::move(attributes), kMicrosoftDomain);
    return {drop_padding(builder, product, used_channels_, channels_), type};
  }

  ValueId look_up(Builder& builder, ValueId indices) override {
    const ValueId places = past_spare_channels(builder, indices);
    const ValueId blocks = can_gather_blocks()
                               ? gather_block_quantized(builder, places)
                               : decode(builder, [&](ValueId whole) { return builder.op("Gather", {whole, places}); });
    const ValueId depth = prologue_.constant("depth", make_int64s(Dims{padded_depth()}));
    const ValueId shape = builder.op("Concat", {builder.op("Shape", {indices}), depth}, {int_attribute("axis", 0)});
    const ValueId rows = drop_padding(builder, builder.op("Reshape", {blocks, shape}), weight_.depth(), padded_depth());
    if (weight_.tensor->rank() == 2) return rows;
    const ValueId row_shape = prologue_.constant("shape", make_int64s(std::span(weight_.tensor->dims).subspan(1)));
    return builder.op("Reshape", {rows, builder.op("Concat", {builder.op("Shape", {indices}), row_shape},
                                                   {int_attribute("axis", 0)})});
  }

  ValueId unpack() override {
    ValueId values = decode(prologue_, [](ValueId whole) { return whole; });
    // While it loads, a runtime holds the result of every step.
    if (weight_.channels.axis == Axis::kRows && channels_ * padded_depth() == weight_.tensor->elements())
      return prologue_.reshape(values, weight_.tensor->dims);
    values = prologue_.reshape(values, {channels_, padded_depth()});
    values = drop_padding(prologue_, values, weight_.depth(), padded_depth());
    values = drop_padding(prologue_, values, weight_.channel_count(), channels_, 0);
    if (weight_.channels.axis == Axis::kColumns) values = prologue_.transpose(values);
    return weight_.tensor->dims == Dims{weight_.channels.rows, weight_.columns()}
               ? values
               : prologue_.reshape(values, weight_.tensor->dims);
  }

 private:
  // At accuracy level 4, ONNX Runtime packs constant codes together with their scales and zero points at load. If those
  // are not constants of the node's own graph by then, it computes garbage and says nothing. So where they become that
  // only by constant folding, the codes pass through a Reshape too: if folding is switched off, nothing is packed.
  enum class Packing : std::uint8_t {
    kNone,
    kInMainGraph,
    // Subgraphs share the stored tensors, and each has a Reshape that constant folding turns into a copy of its own.
    kInSubgraphs,
  };

  // Whether they are stored in float16, and cast to float32 at load.
  bool folds_scales() const { return scale_type_ == ElementType::kHalf && !settings_.computes_in_half(); }

  bool is_multiplied_in_subgraph() const {
    return std::ranges::any_of(
        weight_.readers, [](const Reader& reader) { return reader.role == Role::kProduct && reader.in_subgraph; });
  }

  // On the CPU, MatMulBnb4 has no float16 kernel, and that of MatMulNBits in 1.20.1 fails in nested subgraphs. In
  // 1.26 and 1.27 it takes no 2-bit codes.
  bool can_multiply_in_half() const {
    return scheme_.storage == Scheme::Storage::kQ4 && scale_type_ == ElementType::kHalf &&
           (settings_.computes_in_half() || !is_multiplied_in_subgraph());
  }

  // A runtime may move a float16 node to float32, and then its scales are no constants any more.
  Packing choose_packing() const {
    const Reader* product = weight_.reader(Role::kProduct);
    if (!scheme_.is_blocks() || scheme_.weight_only || settings_.accuracy_level != kPackingLevel ||
        product == nullptr || (product->type == ElementType::kHalf && multiplies_in_half_)) {
      return Packing::kNone;
    }
    if (parts_ > 1 && settings_.computes_in_half()) return Packing::kNone;
    if (!is_multiplied_in_subgraph()) return Packing::kInMainGraph;
    return settings_.computes_in_half() ? Packing::kNone : Packing::kInSubgraphs;
  }

  std::int64_t per_byte() const { return 8 / bits_; }
  std::int64_t padded_depth() const { return blocks_ * block_size_; }

  bool meets_tjs3_kernel() const {
    return traits(settings_.target).has_tjs3_webgpu() && scheme_.is_blocks() && !scheme_.weight_only &&
           weight_.reader(Role::kProduct) != nullptr;
  }

  // WebGPU in Transformers.js 3 reads zero points as words, and refuses any bytes left over. Spare channels fill them.
  std::int64_t stored_channel_count() const {
    const std::int64_t count = used_channels_;
    const bool fills_words = scheme_.symmetric || count * ceil_div(blocks_, per_byte()) % kWordBytes == 0;
    return fills_words || !meets_tjs3_kernel() ? count : round_up(count, kWordBytes);
  }

  // WebGPU in Transformers.js 3 misreads blocks of more than 32. The file keeps one scale and zero point for each, and
  // constant folding repeats them for its parts.
  void split_blocks() {
    const Dims dims = packing_ == Packing::kInSubgraphs ? Dims{channels_, -1} : Dims{-1};
    const ValueId firsts = prologue_.constant("parts", make_int64s(Dims(static_cast<std::size_t>(parts_))));
    ValueId& scales = scales_[scale_type_];
    scales = prologue_.reshape(
        prologue_.op("Gather", {prologue_.reshape(scales, {-1, 1}), firsts}, {int_attribute("axis", 1)}), dims);
    if (zero_points_ == kAbsent) return;

    // A byte holds two zero points, and becomes a run of bytes that hold the first and a run that hold the second.
    ValueId& table = shared_[formatted("zero points of {} parts", parts_)];
    if (table == kAbsent) {
      std::vector<float> runs;
      for (unsigned byte = 0; byte < 256; ++byte) {
        for (const unsigned zero : {byte % 16, byte / 16})
          runs.insert(runs.end(), parts_ / 2, static_cast<float>(zero * 0x11));
      }
      table = prologue_.constant("runs", make_floats({256, parts_}, runs));
    }
    ValueId bytes =
        prologue_.op("Gather", {table, prologue_.cast(zero_points_, ElementType::kUint8, ElementType::kInt32)});
    bytes = prologue_.reshape(bytes, {channels_, -1});
    bytes = drop_padding(prologue_, bytes, blocks_ / 2, ceil_div(blocks_ / parts_, 2) * parts_);
    zero_points_ = prologue_.reshape(prologue_.cast(bytes, ElementType::kFloat, ElementType::kUint8), dims);
  }

  // Negative indices count from the end, so they must skip the refinements and the spare channels. The quotient is -1
  // for them, else 0.
  ValueId past_spare_channels(Builder& builder, ValueId indices) {
    const std::int64_t count = weight_.channel_count();
    if (channels_ == count) return indices;
    const auto number = [&](std::int64_t value) {
      return prologue_.constant("count", reshaped(make_int64s(Dims{value}), {}));
    };
    const ValueId wide = builder.cast(indices, ElementType::kUndefined, ElementType::kInt64);
    const ValueId quotient = builder.op("Div", {builder.op("Sub", {wide, number(count - 1)}), number(count)});
    return builder.op("Add", {wide, builder.op("Mul", {quotient, number(channels_ - count)})});
  }

  BlockTensors encode(const CodecRequest& request) const {
    const Channels& channels = weight_.channels;
    if (scheme_.is_bnb4()) {
      const Bnb4Tensors tensors = request.context.encoders.bnb4(
          weight_.tensor, {channels.rows, channels.axis, scheme_.block_size, scheme_.storage == Scheme::Storage::kNf4,
                           scale_type_, request.balance.factors});
      return {.codes = tensors.codes, .scales = tensors.absmax};
    }
    return encode_blocks(request, channels_ - used_channels_);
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

  ValueId list(std::int64_t value) { return prologue_.constant("bound", make_int64s(Dims{value})); }

  // [..., depth of the weight] -> [..., padded_length], ending in zeros
  ValueId add_padding(Builder& builder, ValueId rows, ElementType type, std::int64_t padded_length) {
    const std::int64_t length = weight_.depth();
    if (length == padded_length) return rows;
    if (builder.opset() >= kOpsetWithRankFreePadding) {
      const ValueId before = builder.op("Mul", {builder.op("Shape", {rows}), list(0)});
      const ValueId after = builder.op("Slice", {before, list(0), list(-1)});
      const ValueId widths =
          builder.op("Concat", {before, after, list(padded_length - length)}, {int_attribute("axis", 0)});
      return builder.op("Pad", {rows, widths});
    }
    const std::string key = formatted("{} of {}", length, padded_length);
    ValueId& places = shared_["places " + key];
    ValueId& mask = shared_["mask " + key];
    if (places == kAbsent) {
      Dims steps(static_cast<std::size_t>(padded_length));
      std::iota(steps.begin(), steps.begin() + length, 0);
      std::vector<float> ones(steps.size());
      std::fill_n(ones.begin(), length, 1);
      places = prologue_.constant("places", make_int64s(steps));
      mask = prologue_.constant("mask", make_floats({padded_length}, ones));
    }
    const ValueId longer = builder.op("Gather", {rows, places}, {int_attribute("axis", -1)});
    return builder.op("Mul", {longer, builder.cast(mask, ElementType::kFloat, type)});
  }

  ValueId drop_padding(Builder& builder, ValueId padded, std::int64_t length, std::int64_t padded_length,
                       std::int64_t axis = -1) {
    if (length == padded_length) return padded;
    if (builder.opset() >= kOpsetWithRankFreePadding)
      return builder.op("Slice", {padded, list(0), list(length), list(axis)});
    Dims kept(static_cast<std::size_t>(length));
    std::iota(kept.begin(), kept.end(), 0);
    return builder.op("Gather", {padded, prologue_.constant("kept", make_int64s(kept))}, {int_attribute("axis", axis)});
  }

  void prepare_decoding() {
    if (block_codes_ != kAbsent) return;
    block_codes_ = scheme_.is_bnb4() ? prologue_.reshape(codes_, {channels_, blocks_, scheme_.block_size / 2}) : codes_;
    block_scales_ = prologue_.reshape(scales(ElementType::kFloat), {channels_, blocks_, 1, 1});
    if (zero_points_ == kAbsent) return;
    const std::int64_t padded_blocks = round_up(blocks_, per_byte());
    ValueId zeros = levels(prologue_, zero_points_);
    if (padded_blocks != blocks_)
      zeros = drop_padding(prologue_, prologue_.reshape(zeros, {channels_, padded_blocks}), blocks_, padded_blocks);
    block_zeros_ = prologue_.reshape(zeros, {channels_, blocks_, 1, 1});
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
    for (ValueId& input : inputs) input = prologue_.reshape(input, {channels_, -1});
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
  std::int64_t used_channels_;  // With the refinements.
  // Operators see each stored block as this many, of `block_size_` each.
  int parts_;
  int block_size_;
  std::int64_t blocks_;    // In each channel.
  std::int64_t channels_;  // With the spare ones.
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
