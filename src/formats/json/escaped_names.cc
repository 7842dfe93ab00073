#include "formats/json/escaped_names.h"

#include <charconv>

#include "base/text.h"

namespace onnxq {

std::string escaped(std::string_view name) {
  const bool is_plain = printable(name) == name;
  std::string text;
  for (const char c : name) {
    if (c == '%' || (!is_plain && (c < ' ' || c > '~'))) {
      text += formatted("%{:02X}", static_cast<unsigned char>(c));
    } else {
      text += c;
    }
  }
  return text;
}

std::string unescaped(const std::string& text, const JsonField& field) {
  std::string name;
  for (std::size_t at = 0; at < text.size(); ++at) {
    auto byte = static_cast<unsigned char>(text[at]);
    if (byte == '%') {
      const char* digits = text.data() + at + 1;
      if (at + 2 >= text.size() || std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2) {
        field.fail("has a \"%\" that two hexadecimal digits do not follow", "write a percent sign as %25");
      }
      at += 2;
    }
    name += static_cast<char>(byte);
  }
  return name;
}

}  // namespace onnxq
