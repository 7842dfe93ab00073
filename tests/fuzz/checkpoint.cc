// A config.json and a safetensors header are refused, or give sound models whose weights can be read.
#include <algorithm>
#include <vector>

#include "formats/onnx/layout.h"
#include "models/build.h"
#include "support.h"

namespace onnxq::fuzz {

// The input is the config, a zero byte, and the header.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  constexpr std::size_t kDataBytes = 1 << 21;
  const std::string_view bytes = as_text(data, size);
  const std::size_t middle = std::min(bytes.find('\0'), size);
  put_file("config.json", bytes.substr(0, middle));
  put_file("model.safetensors", as_safetensors(bytes.substr(std::min(middle + 1, size)), std::string(kDataBytes, '<')));

  models::BuiltCheckpoint built;
  if (!accepts([&] {
        built = models::build_checkpoint(folder(), {.wanted = {"encodec_encoder"}, .fuses_cache = size % 2 == 0});
      }))
    return 0;
  for (const auto& [name, model] : built.parts) {
    require(Layout(model, "model.onnx", INT32_MAX).total_bytes() > 0, "a built model can be laid out");
    for_each_tensor(model, [](const std::string&, const Tensor& tensor) {
      require(tensor.bytes->size() == tensor.byte_size(), "a tensor has the bytes of its shape");
      std::vector<std::byte> whole(tensor.byte_size());
      tensor.bytes->read(0, whole);
    });
  }
  return 0;
}

}  // namespace onnxq::fuzz
