#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace onnxq {

using Row = std::vector<std::string>;

// Indented lines with the cells in columns. `alignment` has '<' or '>' for each column. Cells are made printable.
std::string table_text(const std::vector<Row>& rows, std::string_view alignment);

// "1 file", "2 files".
std::string counted(std::size_t count, std::string_view noun);

// "25.1%"
std::string percentage(std::uint64_t part, std::uint64_t whole);

}  // namespace onnxq
