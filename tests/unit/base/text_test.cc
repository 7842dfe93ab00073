#include "base/text.h"

#include <gmock/gmock.h>

#include <array>

namespace onnxq {
namespace {

TEST(Printable, KeepsOrdinaryTextInAnyScript) {
  for (const std::string_view text : {"", "/layer.0/MatMul<b>", "größe 重み 😀"}) EXPECT_EQ(printable(text), text);
}

TEST(Printable, SpellsOutWhatSteersATerminal) {
  EXPECT_EQ(printable("\x1b[2J\r\n\x7f"), R"(\x1b[2J\x0d\x0a\x7f)");
  EXPECT_EQ(printable(std::string_view("a\0b", 3)), R"(a\x00b)");
  EXPECT_EQ(printable("\xC2\x9B"), "\\u009b");
  const std::string right_to_left = {'\xE2', '\x80', '\xAE'};
  EXPECT_EQ(printable(right_to_left), "\\u202e");
}

TEST(Printable, SpellsOutInvalidUtf8) {
  EXPECT_EQ(printable("\xC0\x9B"), R"(\xc0\x9b)");                  // ESC, in more bytes than it needs.
  EXPECT_EQ(printable("\xE0\x80\x9B"), R"(\xe0\x80\x9b)");          // The same.
  EXPECT_EQ(printable("\xED\xA0\x80"), R"(\xed\xa0\x80)");          // A surrogate.
  EXPECT_EQ(printable("\xF4\x90\x80\x80"), R"(\xf4\x90\x80\x80)");  // Past U+10FFFF.
  EXPECT_EQ(printable("x\xE2\x82"), R"(x\xe2\x82)");
  EXPECT_EQ(printable("\xE2xy"), R"(\xe2xy)");
}

TEST(Quote, CutsALongNameShort) {
  const std::string longest(200, 'a');
  EXPECT_EQ(quote(longest), '"' + longest + '"');
  EXPECT_EQ(quote(longest + 'b'), '"' + longest + "...\"");
  EXPECT_EQ(quote("a\tb"), R"("a\x09b")");
}

TEST(HumanBytes, MovesToTheNextUnitBeforeRoundingReachesAThousand) {
  EXPECT_EQ(human_bytes(999), "999 B");
  EXPECT_EQ(human_bytes(1000), "1.0 kB");
  EXPECT_EQ(human_bytes(999'949), "999.9 kB");
  EXPECT_EQ(human_bytes(999'951), "1.0 MB");
  EXPECT_EQ(human_bytes(2'500'000'000'000'000), "2500.0 TB");
}

TEST(NearestWord, FindsMisspellingsAndNothingElse) {
  constexpr std::array<std::string_view, 3> kWords = {"per_channel", "reduce_range", "block_size"};
  EXPECT_EQ(nearest_word("perchanel", kWords), "per_channel");
  EXPECT_EQ(nearest_word("BLOCK-SIZE", kWords), "block_size");
  EXPECT_EQ(nearest_word("threads", kWords), "");
  EXPECT_EQ(nearest_word("block_size", {}), "");
}

TEST(Glob, MatchesTheWholeName) {
  EXPECT_TRUE(matches_glob("*", ""));
  EXPECT_TRUE(matches_glob("*head*", "lm_head.weight"));
  EXPECT_TRUE(matches_glob("a*bc", "abxbbc"));
  EXPECT_TRUE(matches_glob("h.?.w", "h.1.w"));
  EXPECT_FALSE(matches_glob("h.?.w", "h.10.w"));
  EXPECT_FALSE(matches_glob("head", "lm_head"));
  EXPECT_FALSE(matches_glob("head", "heads"));
  EXPECT_FALSE(matches_glob("?", ""));
}

TEST(Glob, TakesBracketsAndBackslashesAsTheyAre) {
  EXPECT_TRUE(matches_glob(R"(w[0]\*)", R"(w[0]\x)"));
  EXPECT_FALSE(matches_glob("w[0]", "w0"));
}

TEST(Glob, DoesNotTryEveryWayOfSplittingAName) {
  EXPECT_FALSE(matches_glob("*a*a*a*a*a*a*a*a*a*a*b", std::string(5000, 'a')));
}

}  // namespace
}  // namespace onnxq
