#include "formats/json/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <unordered_set>

#include "base/error.h"

namespace onnxq {
namespace {

constexpr std::string_view kSpace = " \t\r\n";

// Notepad and PowerShell write UTF-16, with a byte order mark.
std::string to_utf8(std::string_view bytes, const std::string& file) {
  const bool is_little = bytes.starts_with("\xFF\xFE");
  if (!is_little && !bytes.starts_with("\xFE\xFF")) {
    return std::string(bytes.substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0));
  }
  std::u16string units;
  for (std::size_t at = 2; at + 1 < bytes.size(); at += 2) {
    const auto low = static_cast<unsigned char>(bytes[at + (is_little ? 0 : 1)]);
    const auto high = static_cast<unsigned char>(bytes[at + (is_little ? 1 : 0)]);
    units += static_cast<char16_t>(high * 256 + low);
  }
  try {
    const std::u8string text = std::filesystem::path(units).u8string();  // The standard library's one such converter.
    return {text.begin(), text.end()};
  } catch (const std::runtime_error&) {  // Which kind depends on the library.
    fail_input(formatted("{}: the text is marked as UTF-16, but is not", file), "save the file again as UTF-8");
  }
}

// Blanks the lines above the one that opens the object, and a closing fence, so that line numbers stay true.
void blank_surroundings(std::string& text, const std::string& file) {
  if (text.find('\0') != std::string::npos) {
    fail_input(formatted("{}: this is not text in UTF-8, or in UTF-16 with a byte order mark", file),
               "if it is the right file, save it again as UTF-8");
  }
  std::size_t start = text.find_first_not_of(kSpace);
  if (start == std::string::npos) fail_input(formatted("{}: the file is empty", file));
  if (text[start] == '<') {
    fail_input(formatted("{}: this is a web page, not JSON", file),
               "download the raw file, not the page that shows it");
  }
  const std::string first_line =
      text.substr(start, std::min<std::size_t>(text.find_first_of("\r\n", start) - start, 60));
  // A line of JSON is no title: skipping it would pass an inner object off as the whole.
  const auto is_title = [&](std::size_t at) {
    const std::string_view line = std::string_view(text).substr(at, text.find_first_of("\r\n", at) - at);
    return line.find('{') == std::string_view::npos && line.find("\":") == std::string_view::npos && line != "[";
  };
  while (start != std::string::npos && is_title(start)) {
    start = text.find_first_not_of(kSpace, text.find_first_of("\r\n", start));
  }
  if (start == std::string::npos || text[start] != '{') {
    fail_input(formatted("{}: expected a JSON object, but the file begins {}", file, quote(first_line)),
               "the object's \"{\" must be the first character of a line");
  }
  std::replace_if(
      text.begin(), text.begin() + static_cast<std::ptrdiff_t>(start), [](char c) { return c != '\n'; }, ' ');
  text.erase(text.find_last_not_of(kSpace) + 1);
  if (text.ends_with("\n```")) text.erase(text.size() - 3);
}

// The parser's callbacks, which hold it to our limits. Its simpler parser_callback_t is not told the spelling of a
// number or the place of an error, and takes quadratic time over a long list or object.
class Builder final : public Json::json_sax_t {
 public:
  Builder(std::string_view text, std::string file, JsonNumbers numbers)
      : text_(text), file_(std::move(file)), numbers_(numbers) {}

  Json take() { return std::move(values_.front()); }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& spelling) override {
    if (numbers_ == JsonNumbers::kAsValues) return add(value);
    std::string portable = spelling;
    std::ranges::replace(portable, ',', '.');  // The parser spells the point as the locale does.
    if (Json(value).dump() == portable) return add(value);
    return add(Json::binary(std::vector<std::uint8_t>(portable.begin(), portable.end())));
  }
  bool string(string_t& value) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(); }
  bool end_object() override { return close(Json::object()); }
  bool start_array(std::size_t /*size*/) override { return open(); }
  bool end_array() override { return close(Json::array()); }

  bool key(string_t& name) override {
    if (!open_.back().seen.insert(name).second) {
      fail_input(formatted("{}: the key {} is given twice in one object", file_, quote(name)), "remove one of them");
    }
    open_.back().keys.push_back(name);
    return true;
  }

  bool parse_error(std::size_t position, const std::string& token, const Json::exception& error) override {
    const std::string_view before = text_.substr(0, position);
    std::string_view cause = error.what();
    cause.remove_prefix(std::min(cause.find(cause.find(" - ") == std::string_view::npos ? "] " : "- "), cause.size()));
    cause = cause.substr(std::min<std::size_t>(2, cause.size()), 160);
    const std::size_t last = before.substr(0, before.size() - 1).find_last_not_of(kSpace);
    const bool trails = (token.ends_with('}') || token.ends_with(']')) && last < before.size() && before[last] == ',';
    std::string hint = "JSON has straight double quotes around keys and text, and true, false and null in lower case";
    if (trails) hint = "remove the comma after the last item";
    if (position > text_.size()) hint = "the file looks cut short";
    fail_input(
        formatted("{}: line {}: invalid JSON: {}", file_, std::ranges::count(before, '\n') + 1, printable(cause)),
        hint);
  }

 private:
  // Bounds the memory that a file of tiny values can take, at some 200 MB.
  static constexpr std::size_t kMostValues = 2'000'000;

  struct Open {
    std::size_t first_value = 0;
    std::vector<std::string> keys;
    std::unordered_set<std::string> seen;
  };

  bool add(Json value) {
    if (++count_ > kMostValues) fail_input(formatted("{}: the JSON holds more than {} values", file_, kMostValues));
    values_.push_back(std::move(value));
    return true;
  }

  bool open() {
    if (open_.size() == kDeepestJson) {
      fail_input(formatted("{}: the JSON is nested more than {} levels deep", file_, kDeepestJson));
    }
    open_.push_back({values_.size(), {}, {}});
    return true;
  }

  // An object is filled at its final size, because one that grows copies all that it holds.
  bool close(Json container) {
    Open& last = open_.back();
    if (container.is_object()) container.get_ref<Json::object_t&>().reserve(last.keys.size());
    for (std::size_t at = last.first_value; at < values_.size(); ++at) {
      if (container.is_object()) {
        append_member(container, std::move(last.keys[at - last.first_value]), std::move(values_[at]));
      } else {
        container.push_back(std::move(values_[at]));
      }
    }
    values_.resize(last.first_value);
    open_.pop_back();
    return add(std::move(container));
  }

  std::string_view text_;
  std::string file_;
  JsonNumbers numbers_;
  std::vector<Open> open_;
  std::vector<Json> values_;  // The finished items of the open containers.
  std::size_t count_ = 0;
};

// As Json::dump(), which has no way to write a number as it was spelled.
void write(const Json& value, const std::string& margin, std::size_t indent, bool ascii_only, std::string& text) {
  const auto dump = [&](const Json& plain) { return plain.dump(-1, ' ', ascii_only, Json::error_handler_t::replace); };
  if (value.is_binary()) {
    text.append(value.get_binary().begin(), value.get_binary().end());
  } else if (value.is_primitive() || value.empty()) {
    text += dump(value);
  } else {
    const std::string inner = margin + std::string(indent, ' ');
    text += value.is_object() ? '{' : '[';
    for (auto item = value.begin(); item != value.end(); ++item) {
      text += (item == value.begin() ? "" : ",") + inner + (value.is_object() ? dump(item.key()) + ": " : "");
      write(*item, inner, indent, ascii_only, text);
    }
    text += margin + (value.is_object() ? '}' : ']');
  }
}

}  // namespace

Json parse_json_object(std::string_view bytes, const std::filesystem::path& file, JsonNumbers numbers) {
  const std::string shown = printable_path(file);
  std::string text = to_utf8(bytes, shown);
  blank_surroundings(text, shown);
  Builder builder(text, shown, numbers);
  Json::sax_parse(text, &builder, Json::input_format_t::json, /*strict=*/true, /*ignore_comments=*/true);
  return builder.take();
}

Json& append_member(Json& object, std::string key, Json value) {
  return object.get_ref<Json::object_t&>().emplace_back(std::move(key), std::move(value)).second;
}

std::string json_text(const Json& value, int indent, bool ascii_only) {
  std::string text;
  write(value, "\n", static_cast<std::size_t>(indent), ascii_only, text);
  return text;
}

}  // namespace onnxq
