#include "quantize/scheme.h"

#include "testing.h"

namespace onnxq {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string refusal(std::string_view text) {
  return refusal_of([&] { parse_scheme(text); }, Error::Kind::kUsage);
}

TEST(Scheme, SetsTheFieldsThatItsWordsName) {
  const Scheme blocks = parse_scheme("q2,rtn,block=128");
  EXPECT_EQ(blocks.storage, Scheme::Storage::kQ2);
  EXPECT_EQ(blocks.block_size, 128);
  EXPECT_TRUE(blocks.rtn);
  EXPECT_FALSE(blocks.symmetric || blocks.balanced || blocks.weight_only);

  const Scheme bytes = parse_scheme("uint8,per-tensor,weight-only");
  EXPECT_EQ(bytes.storage, Scheme::Storage::kUint8);
  EXPECT_TRUE(bytes.per_tensor && bytes.weight_only);
  EXPECT_FALSE(bytes.reduce_range || bytes.row_scales);
}

TEST(Scheme, ReadsBackItsOwnText) {
  for (const std::string_view text :
       {"float", "fp16", "int8,per-tensor,reduce-range,row-scales,smooth,weight-only", "uint8",
        "q4,block=256,symmetric,rtn,smooth,weight-only", "q2,block=16", "nf4,block=32,weight-only", "fp4,block=64"}) {
    EXPECT_EQ(scheme_text(parse_scheme(text)), text);
  }
}

TEST(Scheme, HasOneTextWithTheDefaultsSpelledOut) {
  EXPECT_EQ(scheme_text(parse_scheme("q4,smooth,rtn,rtn")), "q4,block=32,rtn,smooth");
  EXPECT_EQ(scheme_text(parse_scheme("nf4")), "nf4,block=64");
  EXPECT_EQ(scheme_text({.storage = Scheme::Storage::kInt8, .rtn = true}), "int8");
}

TEST(Scheme, RefusesAnOptionOfAnotherStorage) {
  EXPECT_THAT(refusal("int8,block=32"), AllOf(HasSubstr("\"block=32\""), HasSubstr("per-tensor")));
  EXPECT_THAT(refusal("nf4,gptq"), HasSubstr("\"gptq\""));
  EXPECT_THAT(refusal("fp16,rtn"), HasSubstr("takes no options"));
}

TEST(Scheme, SaysWhatWouldWork) {
  EXPECT_THAT(refusal("flaot"), HasSubstr("did you mean float?"));
  EXPECT_THAT(refusal("q4,symetric"), HasSubstr("did you mean symmetric?"));
  EXPECT_THAT(refusal("q4,block=48"), HasSubstr("block=16|32|64|128|256"));
  for (const std::string_view text : {"", ",", "q4,", "q4,,rtn"}) EXPECT_THAT(refusal(text), HasSubstr("word \"\""));
}

}  // namespace
}  // namespace onnxq
