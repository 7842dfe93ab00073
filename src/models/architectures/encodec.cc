#include "models/architectures/encodec.h"
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <ranges>
#include <utility>
#include "base/elementary.h"
#include "base/text.h"
#include "encode/stored_values.h"
#include "models/blocks/layers.h"
#include "tensor/views.h"

namespace onnxq::models {
namespace {

// Weight normalisation: each step of the first axis is given a learned length.
Value normalised_weight(const Module& conv, const Dims& dims) {
  if (conv.has("weight")) return conv.weight(dims);
  const TensorPtr directions = conv.tensor("weight_v", dims);
  std::vector<float> factors = read_floats(*conv.tensor("weight_g", {dims[0], 1, 1}));
  std::vector<float> row(dims[1] * dims[2]);
  for (std::int64_t index = 0; index < dims[0]; ++index) {
    read_floats(*directions, index * std::ssize(row), row);
    double squares = 0;
    for (const double value : row) squares += value * value;
    factors[index] /= static_cast<float>(std::sqrt(squares));
  }
  return constant(scaled_along(directions, 0, std::move(factors)));
}

Value elu(const Value& x) { return op("Elu", {x}); }

}  // namespace

Encodec::Encodec(const Config& config, Module root)
    : config_(config),
      root_(std::move(root)),
      width_(config.size("hidden_size", 128)),
      filters_(config.size("num_filters", 32)),
      audio_channels_(config.size("audio_channels", 1)),
      is_causal_(config.flag("use_causal_conv", true)),
      ratios_{8, 5, 4, 2} {
  config.require_text("model_type", "encodec");
  config.require_text("norm_type", "weight_norm");
  config.require_flag("normalize", false);
  config.require_none("chunk_length_s");
  if (config.text("pad_mode", "reflect") != "constant") config.require_text("pad_mode", "reflect");
  if (const auto ratios = config.find("upsampling_ratios")) {
    constexpr std::size_t kMostStages = 8;
    ratios_.clear();
    for (const JsonField& ratio : ratios->elements()) ratios_.push_back(ratio.integer(1, 128));
    if (ratios_.size() > kMostStages) config.refuse("upsampling_ratios");
  }
  root_.ignore({"quantizer.layers.*.codebook.*"});  // Statistics of training, and codebooks of higher bandwidths.
}

Value Encodec::convolve(const Value& x, const Module& module, const Filter& filter) const {
  const std::int64_t padding = (filter.size - 1) * filter.dilation + 1 - filter.stride;
  const std::int64_t right = is_causal_ ? 0 : padding / 2;
  Value pads = list({0, 0, padding - right, 0, 0, right});
  if (filter.stride > 1) {  // The last window is filled up.
    const Value missing = op("Mod", {op("Neg", {sizes_of(x, 2)}), integer(filter.stride)});
    pads = pads + concat({list({0, 0, 0, 0, 0}), missing}, 0);
  }
  const Value padded =
      padding == 0 ? x : op("Pad", {x, pads}, {string_attribute("mode", config_.text("pad_mode", "reflect"))});
  const Module conv = module["conv"];
  return named(
      op("Conv", {padded, normalised_weight(conv, {filter.out, filter.in, filter.size}), conv.bias(filter.out)},
         {ints_attribute("kernel_shape", {filter.size}), ints_attribute("strides", {filter.stride}),
          ints_attribute("dilations", {filter.dilation})}),
      conv.node_name("Conv"));
}

Value Encodec::upsample(const Value& x, const Module& module, std::int64_t in, std::int64_t ratio) const {
  const auto share = config_.find("trim_right_ratio");
  const std::int64_t right =
      is_causal_ ? std::llround(std::ceil(static_cast<double>(ratio) * (share ? share->number(0, 1) : 1))) : ratio / 2;
  const Module conv = module["conv"];
  const Value y = op("ConvTranspose", {x, normalised_weight(conv, {in, in / 2, 2 * ratio}), conv.bias(in / 2)},
                     {ints_attribute("kernel_shape", {2 * ratio}), ints_attribute("strides", {ratio})});
  return slice(named(y, conv.node_name("ConvTranspose")), 2, ratio - right, right > 0 ? -right : INT64_MAX);
}

Value Encodec::residual_blocks(Value x, const Module& layers, std::int64_t& index, std::int64_t channels) const {
  const std::int64_t narrow = channels / config_.size("compress", 2);
  const std::int64_t size = config_.size("residual_kernel_size", 3, 128);
  std::int64_t dilation = 1;
  for (std::int64_t left = config_.size("num_residual_layers", 1, 8); left > 0; --left) {
    const Module block = layers[index++];
    const Value inner = convolve(elu(x), block["block.1"], {channels, narrow, size, 1, dilation});
    if (config_.flag("use_conv_shortcut", true)) x = convolve(x, block["shortcut"], {channels, channels});
    x = x + convolve(elu(inner), block["block.3"], {narrow, channels});
    dilation *= config_.size("dilation_growth_rate", 2, 16);
  }
  return x;
}

Value Encodec::recur(const Value& x, const Module& layers, std::int64_t& index, std::int64_t channels) const {
  const Module lstm = layers[index++]["lstm"];
  Value y = transpose(x, {2, 0, 1});
  const std::int64_t count = config_.layers("num_lstm_layers", 2);
  for (std::int64_t layer = 0; layer < count; ++layer) {
    // PyTorch has the gates as input, forget, cell and output; ONNX as input, output, forget and cell.
    const auto gates = [&](const char* name, Dims dims) {
      const TensorPtr reordered = reordered_along(lstm.tensor(formatted("{}_l{}", name, layer), dims), 0, {0, 3, 1, 2});
      dims.insert(dims.begin(), 1);
      return viewed_as(reordered, dims);
    };
    const Dims matrix = {4 * channels, channels};
    y = op("LSTM",
           {y, constant(gates("weight_ih", matrix)), constant(gates("weight_hh", matrix)),
            constant(joined_along({gates("bias_ih", {4 * channels}), gates("bias_hh", {4 * channels})}, 1))},
           {int_attribute("hidden_size", channels)});
    y = op("Squeeze", {named(y, lstm.node_name("LSTM")), list({1})});
  }
  return x + transpose(y, {1, 2, 0});
}

TensorPtr Encodec::codebook(std::int64_t index) const {
  return root_["quantizer.layers"][index].tensor("codebook.embed", {config_.size("codebook_size", 1024), width_});
}

Part Encodec::decoder_part(std::int64_t codebooks) const {
  Part part;
  const Value codes = pick(part.integers("audio_codes", {1, kBatch, codebooks, "chunk_length"}), 0, 0);
  Value x;
  for (std::int64_t book = 0; book < codebooks; ++book) {
    const Value vectors = gather(constant(codebook(book)), pick(codes, 1, book));
    x = x ? x + vectors : vectors;
  }
  const Module layers = root_["decoder.layers"];
  std::int64_t index = 0;
  std::int64_t channels = filters_ << ratios_.size();
  x = convolve(transpose(x, {0, 2, 1}), layers[index++], {width_, channels, config_.size("kernel_size", 7)});
  x = recur(x, layers, index, channels);
  for (const std::int64_t ratio : ratios_) {
    x = upsample(elu(x), layers[index + 1], channels, ratio);
    index += 2;
    channels /= 2;
    x = residual_blocks(x, layers, index, channels);
  }
  x = convolve(elu(x), layers[index + 1], {channels, audio_channels_, config_.size("last_kernel_size", 7)});
  part.output("audio_values", x, {kBatch, audio_channels_, "audio_length"});
  return part;
}

Part Encodec::encoder_part() const {
  Part part;
  const Module layers = root_["encoder.layers"];
  std::int64_t index = 0;
  std::int64_t channels = filters_;
  Value x = convolve(part.input("input_values", {kBatch, audio_channels_, "audio_length"}), layers[index++],
                     {audio_channels_, channels, config_.size("kernel_size", 7)});
  for (const std::int64_t ratio : std::views::reverse(ratios_)) {
    x = residual_blocks(x, layers, index, channels);
    x = convolve(elu(x), layers[index + 1], {channels, 2 * channels, 2 * ratio, ratio});
    index += 2;
    channels *= 2;
  }
  x = recur(x, layers, index, channels);
  x = transpose(convolve(elu(x), layers[index + 1], {channels, width_, config_.size("last_kernel_size", 7)}),
                {0, 2, 1});

  const auto bandwidths = config_.find("target_bandwidths");
  const double kilobits =
      bandwidths && !bandwidths->elements().empty() ? bandwidths->elements().front().number(0, 1e6) : 1.5;
  const auto hop = static_cast<double>(std::reduce(ratios_.begin(), ratios_.end(), std::int64_t{1}, std::multiplies()));
  const double frames = std::ceil(static_cast<double>(config_.size("sampling_rate", 24000)) / hop);
  const double bits = std::max(1.0, elementary::log2(config_.size("codebook_size", 1024)));
  const auto codebooks = std::max<std::int64_t>(1, static_cast<std::int64_t>(kilobits * 1000 / (bits * frames)));
  std::vector<Value> codes;
  for (std::int64_t book = 0; book < codebooks; ++book) {
    // Each codebook takes its nearest vector, and leaves the rest to the next.
    const Value vectors = constant(codebook(book));
    const Value nearness = product(x, codebook(book), {}) * 2 - reduce("ReduceSum", vectors * vectors, 1);
    const Value nearest = op("ArgMax", {nearness}, {int_attribute("axis", 2), int_attribute("keepdims", 0)});
    x = x - gather(vectors, nearest);
    codes.push_back(unsqueeze(nearest, {0, 2}));
  }
  part.output("audio_codes", concat(codes, 2), {1, kBatch, codebooks, "chunk_length"}, ElementType::kInt64);
  return part;
}

}  // namespace onnxq::models
