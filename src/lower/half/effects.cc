#include "lower/half/effects.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <unordered_map>

namespace onnxq::half {
namespace {

struct Group {
  Effect effect;
  std::string_view op_types;  // Standard and com.microsoft operators, separated by spaces.
};

constexpr auto kGroups = std::to_array<Group>({
    {Effect::kMove,
     "CenterCropPad Compress Concat ConcatFromSequence DepthToSpace Dropout Expand ExpandDims Flatten Gather "
     "GatherBlockQuantized GatherElements GatherND Identity Optional OptionalGetElement Pad Reshape ReverseSequence "
     "Scatter ScatterElements ScatterND SequenceAt SequenceConstruct SequenceErase SequenceInsert Slice SpaceToDepth "
     "Split SplitToSequence Squeeze TensorScatter Tile Transpose Trilu Unsqueeze Where"},
    {Effect::kFill, "ConstantOfShape SequenceEmpty"},
    {Effect::kCast, "Cast"},
    {Effect::kProduct,
     "Conv ConvTranspose DeformConv Einsum FusedConv FusedGemm FusedMatMul Gemm MatMul MatMulBnb4 MatMulNBits"},
    {Effect::kRecurrent, "GRU LSTM RNN"},
    {Effect::kAttention, "Attention GroupQueryAttention MultiHeadAttention"},
    {Effect::kSum, "Add Max Mean Min Sub Sum"},
    {Effect::kClip, "Clip"},
    {Effect::kMultiply, "Mul"},
    {Effect::kDivide, "Div"},
    {Effect::kPower, "Pow"},
    {Effect::kSquareRoot, "Sqrt"},
    {Effect::kReciprocal, "Reciprocal"},
    {Effect::kExponential, "Cosh Exp Expm1 Sinh"},
    {Effect::kLogarithm, "Acos Acosh Asin Atanh Log Log1p"},
    {Effect::kReduction,
     "Det GlobalLpPool LpPool ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceProd ReduceSum "
     "ReduceSumSquare"},
    {Effect::kNorm,
     "EmbedLayerNormalization GroupNorm GroupNormalization InstanceNormalization LRN LayerNormalization "
     "LpNormalization MeanVarianceNormalization RMSNormalization SimplifiedLayerNormalization SkipGroupNorm "
     "SkipLayerNormalization SkipSimplifiedLayerNormalization"},
    {Effect::kRescale, "BatchNormalization"},
    {Effect::kSoftmax, "Hardmax Softmax"},
    {Effect::kBounded, "Atan Erf HardSigmoid Sigmoid Sign Softsign Tanh"},
    {Effect::kPeriodic, "Cos Sin Tan"},
    {Effect::kRounding, "Ceil Floor Mod Round"},
    {Effect::kCounting, "AffineGrid CumProd CumSum DFT DequantizeLinear DynamicQuantizeLinear Range STFT"},
    {Effect::kFloatOnly,
     "Bernoulli BitCast BlackmanWindow CastLike Celu Col2Im EyeLike HammingWindow HannWindow Inverse IsInf "
     "LinearAttention LogSoftmax "
     "MaxRoiPool MaxUnpool MelWeightMatrix Mish Multinomial NegativeLogLikelihoodLoss OneHot QuantizeLinear "
     "RandomNormal RandomNormalLike RandomUniform RandomUniformLike RoiAlign SequenceMap SoftmaxCrossEntropyLoss "
     "Softplus Unique"},
});

// The script also lists operators of ai.onnx.ml.
constexpr auto kScriptBlocks =
    std::to_array<std::string_view>({"CumSum", "Max", "Min", "NonMaxSuppression", "RandomNormalLike",
                                     "RandomUniformLike", "Resize", "RoiAlign", "TopK", "Upsample", "Cast"});

std::unordered_map<std::string_view, Effect> index_groups() {
  std::unordered_map<std::string_view, Effect> effects;
  for (const Group& group : kGroups) {
    for (std::string_view rest = group.op_types; !rest.empty();) {
      const std::string_view op_type = rest.substr(0, rest.find(' '));
      effects.emplace(op_type, group.effect);
      rest.remove_prefix(std::min(op_type.size() + 1, rest.size()));
    }
  }
  return effects;
}

// The CPU provider scatters float16 only without a reduction, and says so only at run time.
bool reduces(const Node& node) {
  const Attribute* reduction = node.attribute("reduction");
  return reduction != nullptr && !reduction->strings.empty() && reduction->strings.front() != "none";
}

}  // namespace

Effect effect_of(const Node& node) {
  static const auto kEffects = index_groups();
  if (!node.is_standard() && node.domain != kMicrosoftDomain) return Effect::kFloatOnly;
  const auto found = kEffects.find(node.op_type);
  if (found == kEffects.end()) return Effect::kOther;
  if (found->second == Effect::kMove && (reduces(node) || node.attribute("type") != nullptr)) return Effect::kFloatOnly;
  // onnxruntime 1.20.1 leaves the fourth input out of the float16 sum.
  if (node.op_type == "FusedConv" && node.input(3) != kAbsent) return Effect::kFloatOnly;
  if (found->second == Effect::kRescale && (node.outputs.size() > 1 || node.float_or("epsilon", 1e-5F) < 1e-6F)) {
    return Effect::kNorm;
  }
  return found->second;
}

bool is_norm_of_sum(const Node& node) {
  return node.is_microsoft("SkipLayerNormalization") || node.is_microsoft("SkipSimplifiedLayerNormalization");
}

bool script_blocks(const Node& node) {
  return node.domain == "ai.onnx.ml" || std::ranges::find(kScriptBlocks, node.op_type) != kScriptBlocks.end();
}

}  // namespace onnxq::half
