#include "progress_bar.h"

#include <algorithm>
#include <cstdio>

#include "base/text.h"
#include "system.h"

namespace onnxq {
namespace {

// A name too long for the line is clipped by the terminal, with wrapping off, because only it knows the width of text.
constexpr std::string_view kStartLine = "\r\x1b[K\x1b[?7l";
constexpr std::string_view kEndLine = "\x1b[?7h";

void draw(std::string_view text) { write_text(stderr, formatted("{}{}{}", kStartLine, text, kEndLine)); }

}  // namespace

ProgressBar::ProgressBar() : is_enabled_(is_capable_terminal(stderr)) {}

ProgressBar::~ProgressBar() {
  if (is_drawn_) write_text(stderr, "\r\x1b[K");
}

void ProgressBar::update(const Progress& progress) {
  if (!is_enabled_) return;
  const auto now = std::chrono::steady_clock::now();
  if (is_drawn_ && now - last_drawn_ < std::chrono::milliseconds(100)) return;
  is_drawn_ = true;
  last_drawn_ = now;
  if (progress.model.empty()) {
    draw("waiting for the output folder");
  } else if (progress.total_bytes == 0) {
    draw(formatted("planning {}", printable(progress.model)));
  } else {
    constexpr std::size_t kWidth = 24;
    const double share =
        std::min(1.0, static_cast<double>(progress.done_bytes) / static_cast<double>(progress.total_bytes));
    const std::string filled(static_cast<std::size_t>(share * kWidth), '=');
    draw(formatted("[{:<{}}] {:>3}% of {}  {}", filled, kWidth, static_cast<int>(share * 100),
                   human_bytes(progress.total_bytes), printable(progress.model)));
  }
}

}  // namespace onnxq
