#include "rewrite/half/roles.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <unordered_map>

namespace onnxq::half {
namespace {

struct Group {
  Role role;
  std::string_view op_types;  // Standard and com.microsoft operators, separated by spaces.
};

constexpr auto kGroups = std::to_array<Group>({
    {Role::kMove,
     "CenterCropPad Compress Concat ConcatFromSequence DepthToSpace Dropout Expand ExpandDims Flatten Gather "
     "GatherBlockQuantized GatherElements GatherND Identity Optional OptionalGetElement Pad Reshape ReverseSequence "
     "Scatter ScatterElements ScatterND SequenceAt SequenceConstruct SequenceErase SequenceInsert Slice SpaceToDepth "
     "Split SplitToSequence Squeeze TensorScatter Tile Transpose Trilu Unsqueeze Where"},
    {Role::kFill, "ConstantOfShape SequenceEmpty"},
    {Role::kCast, "Cast"},
    {Role::kProduct,
     "Conv ConvTranspose DeformConv Einsum FusedConv FusedGemm FusedMatMul Gemm MatMul MatMulBnb4 MatMulNBits"},
    {Role::kRecurrent, "GRU LSTM RNN"},
    {Role::kAttention, "Attention GroupQueryAttention MultiHeadAttention"},
    {Role::kSum, "Add Max Mean Min Sub Sum"},
    {Role::kClip, "Clip"},
    {Role::kMultiply, "Mul"},
    {Role::kDivide, "Div"},
    {Role::kPower, "Pow"},
    {Role::kSquareRoot, "Sqrt"},
    {Role::kReciprocal, "Reciprocal"},
    {Role::kExponential, "Cosh Exp Sinh"},
    {Role::kLogarithm, "Acos Acosh Asin Atanh Log"},
    {Role::kReduction,
     "Det GlobalLpPool LpPool ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceProd ReduceSum "
     "ReduceSumSquare"},
    {Role::kNorm,
     "EmbedLayerNormalization GroupNorm GroupNormalization InstanceNormalization LRN LayerNormalization "
     "LpNormalization MeanVarianceNormalization RMSNormalization SimplifiedLayerNormalization SkipGroupNorm "
     "SkipLayerNormalization SkipSimplifiedLayerNormalization"},
    {Role::kRescale, "BatchNormalization"},
    {Role::kSoftmax, "Hardmax Softmax"},
    {Role::kBounded, "Atan Erf HardSigmoid Sigmoid Sign Softsign Tanh"},
    {Role::kPeriodic, "Cos Sin Tan"},
    {Role::kRounding, "Ceil Floor Mod Round"},
    {Role::kCounting, "AffineGrid CumProd CumSum DFT DequantizeLinear DynamicQuantizeLinear Range STFT"},
    {Role::kFloatOnly,
     "Bernoulli BitCast BlackmanWindow CastLike Celu Col2Im EyeLike HammingWindow HannWindow Inverse IsInf LogSoftmax "
     "MaxRoiPool MaxUnpool MelWeightMatrix Mish Multinomial NegativeLogLikelihoodLoss OneHot QuantizeLinear "
     "RandomNormal RandomNormalLike RandomUniform RandomUniformLike RoiAlign SequenceMap SoftmaxCrossEntropyLoss "
     "Softplus Unique"},
});

// The script also lists operators of ai.onnx.ml.
constexpr auto kScriptBlocks =
    std::to_array<std::string_view>({"CumSum", "Max", "Min", "NonMaxSuppression", "RandomNormalLike",
                                     "RandomUniformLike", "Resize", "RoiAlign", "TopK", "Upsample", "Cast"});

std::unordered_map<std::string_view, Role> index_groups() {
  std::unordered_map<std::string_view, Role> roles;
  for (const Group& group : kGroups) {
    for (std::string_view rest = group.op_types; !rest.empty();) {
      const std::string_view op_type = rest.substr(0, rest.find(' '));
      roles.emplace(op_type, group.role);
      rest.remove_prefix(std::min(op_type.size() + 1, rest.size()));
    }
  }
  return roles;
}

// The CPU provider scatters float16 only without a reduction, and says so only at run time.
bool reduces(const Node& node) {
  const Attribute* reduction = node.attribute("reduction");
  return reduction != nullptr && !reduction->strings.empty() && reduction->strings.front() != "none";
}

}  // namespace

Role role_of(const Node& node) {
  static const auto kRoles = index_groups();
  if (!node.is_standard() && node.domain != kMicrosoftDomain) return Role::kFloatOnly;
  const auto found = kRoles.find(node.op_type);
  if (found == kRoles.end()) return Role::kOther;
  if (found->second == Role::kMove && (reduces(node) || node.attribute("type") != nullptr)) return Role::kFloatOnly;
  if (found->second == Role::kRescale && (node.outputs.size() > 1 || node.float_or("epsilon", 1e-5F) < 1e-6F)) {
    return Role::kNorm;
  }
  return found->second;
}

bool script_blocks(const Node& node) {
  return node.domain == "ai.onnx.ml" || std::ranges::find(kScriptBlocks, node.op_type) != kScriptBlocks.end();
}

}  // namespace onnxq::half
