#include "formats/json/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <system_error>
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
  } catch (const std::system_error&) {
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

class Builder final : public nlohmann::json::json_sax_t {
 public:
  Builder(std::string_view text, std::string file) : text_(text), file_(std::move(file)) {}

  Json take() { return std::move(root_); }

  bool null() override { return add({}); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t /*value*/, const string_t& spelling) override {
    std::string portable = spelling;
    std::ranges::replace(portable, ',', '.');  // The parser spells the point as the locale does.
    return add(Json::number(std::move(portable)));
  }
  bool string(string_t& value) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Json::object()); }
  bool end_object() override { return close(); }
  bool start_array(std::size_t /*size*/) override { return open(Json::array()); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    if (!open_.back().keys.insert(name).second) {
      fail_input(formatted("{}: the key {} is given twice in one object", file_, quote(name)), "remove one of them");
    }
    open_.back().next_key = name;
    return true;
  }

  bool parse_error(std::size_t position, const std::string& token, const nlohmann::json::exception& error) override {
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
    Json value;
    std::unordered_set<std::string> keys;
    std::string next_key;
  };

  bool add(Json value) {
    if (++values_ > kMostValues) fail_input(formatted("{}: the JSON holds more than {} values", file_, kMostValues));
    if (open_.empty()) {
      root_ = std::move(value);
    } else {
      value.key = open_.back().next_key;
      open_.back().value.items.push_back(std::move(value));
    }
    return true;
  }

  bool open(Json container) {
    if (open_.size() == kDeepestJson) {
      fail_input(formatted("{}: the JSON is nested more than {} levels deep", file_, kDeepestJson));
    }
    open_.push_back({std::move(container), {}, {}});
    return true;
  }

  bool close() {
    Json finished = std::move(open_.back().value);
    open_.pop_back();
    return add(std::move(finished));
  }

  std::string_view text_;
  std::string file_;
  std::vector<Open> open_;
  std::size_t values_ = 0;
  Json root_;
};

struct Writer {
  std::size_t indent;
  bool ascii_only;
  std::string text;

  void string(const std::string& value) {
    text += nlohmann::json(value).dump(-1, ' ', ascii_only, nlohmann::json::error_handler_t::replace);
  }

  void new_line(std::size_t depth) { text.append(1, '\n').append(depth * indent, ' '); }

  void write(const Json& value, std::size_t depth) {
    const bool is_object = value.type == Json::Type::kObject;
    if (value.type == Json::Type::kString) {
      string(value.text);
    } else if (!is_object && value.type != Json::Type::kArray) {
      text += value.text;
    } else {
      text += is_object ? '{' : '[';
      for (const Json& item : value.items) {
        if (&item != value.items.data()) text += ',';
        new_line(depth + 1);
        if (is_object) {
          string(item.key);
          text += ": ";
        }
        write(item, depth + 1);
      }
      if (!value.items.empty()) new_line(depth);
      text += is_object ? '}' : ']';
    }
  }
};

}  // namespace

Json Json::number(std::string spelling) {
  Json result;
  result.type = Type::kNumber;
  result.text = std::move(spelling);
  return result;
}

Json Json::array() {
  Json result;
  result.type = Type::kArray;
  return result;
}

Json Json::object(std::initializer_list<std::pair<std::string_view, Json>> members) {
  Json result;
  result.type = Type::kObject;
  for (const auto& [name, value] : members) result.set(name, value);
  return result;
}

const Json* Json::find(std::string_view name) const {
  const auto found = std::ranges::find(items, name, &Json::key);
  return type == Type::kObject && found != items.end() ? &*found : nullptr;
}

Json* Json::find(std::string_view name) {
  const auto found = std::ranges::find(items, name, &Json::key);
  return type == Type::kObject && found != items.end() ? &*found : nullptr;
}

Json& Json::set(std::string_view name, Json value) {
  value.key = name;
  if (Json* member = find(name)) return *member = std::move(value);
  return items.emplace_back(std::move(value));
}

Json parse_json_object(std::string_view bytes, const std::filesystem::path& file) {
  const std::string shown = printable_path(file);
  std::string text = to_utf8(bytes, shown);
  blank_surroundings(text, shown);
  Builder builder(text, shown);
  nlohmann::json::sax_parse(text, &builder, nlohmann::json::input_format_t::json, /*strict=*/true,
                            /*ignore_comments=*/true);
  return builder.take();
}

std::string json_text(const Json& value, int indent, bool ascii_only) {
  Writer writer{static_cast<std::size_t>(indent), ascii_only, {}};
  writer.write(value, 0);
  return std::move(writer.text);
}

}  // namespace onnxq
