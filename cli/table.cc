#include "table.h"

#include <algorithm>

#include "base/text.h"

namespace onnxq {

std::string table_text(const std::vector<Row>& rows, std::string_view alignment) {
  constexpr std::size_t kWidest = 60;  // One very long name must not push every row off the screen.
  std::vector<std::size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths.at(column) = std::max(widths.at(column), std::min(printable(row[column]).size(), kWidest));
    }
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string cell = printable(row[column]);
      text += alignment[column] == '<' ? formatted("  {:<{}}", cell, widths[column])
                                       : formatted("  {:>{}}", cell, widths[column]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string counted(std::size_t count, std::string_view noun) {
  return formatted("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string percentage(std::uint64_t part, std::uint64_t whole) {
  return formatted("{:.1f}%", whole == 0 ? 0.0 : 100 * static_cast<double>(part) / static_cast<double>(whole));
}

}  // namespace onnxq
