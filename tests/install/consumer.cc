// Quantizes the model given as its argument with the installed library, and checks that errors can be caught.
#include <onnxq/onnxq.h>

#include <filesystem>
#include <iostream>

namespace {

bool refuses_missing_input(onnxq::QuantizeOptions options) {
  options.input += ".missing";
  try {
    onnxq::quantize(options);
  } catch (const onnxq::Error&) {
    return true;
  }
  return false;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  onnxq::QuantizeOptions options;
  options.input = argv[1];
  options.modes = {onnxq::Mode::kQ8};
  const onnxq::ModelReport model = onnxq::quantize(options).models.at(0);
  const auto bytes = std::filesystem::file_size(model.variants.at(0).path);
  std::cout << model.input_bytes << " bytes became " << bytes << '\n';
  return bytes < model.input_bytes / 2 && refuses_missing_input(options) ? 0 : 1;
}
