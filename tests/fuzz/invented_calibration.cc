#include "invented_calibration.h"

#include <array>
#include <limits>
#include <nlohmann/json.hpp>
#include <random>
#include <vector>

#include "base/text.h"
#include "formats/json/json.h"
#include "run/single_model.h"
#include "support.h"

namespace onnxq::fuzz {
namespace {

constexpr std::int64_t kDeepestHessian = 128;

class Inventor {
 public:
  Inventor(const Json& outputs, std::uint32_t seed)
      : prefix_(outputs.at("fingerprint").get<std::string>()), random_(seed + 1) {
    Json model = Json::object({{"name", std::string("model.onnx")},
                               {"inputs", Json::array()},
                               {"values", Json::array()},
                               {"histograms", Json::array()}});
    for (const Json& group : outputs.at("inputs")) add_inputs(group, model.at("inputs"));
    add_ranges(outputs.at("extremes"), model.at("values"));
    for (const Json& value : outputs.at("copies")) {
      Json& names = model.at("histograms");
      add(formatted("histograms/{}", names.size()), {3, 2}, {-magnitude(), 5, 0, magnitude(), magnitude(), 100});
      const std::size_t channels = std::size_t{8} << names.size() % 4;
      add(formatted("means/{}", names.size()), {static_cast<std::int64_t>(channels)},
          std::vector(channels, magnitude()));
      names.emplace_back(value);
    }
    append_member(header_, "__metadata__",
                  Json::object({{"format", std::string("onnxq.calibration")},
                                {"version", std::string("1")},
                                {"models", json_text(Json::object({{prefix_, model}}), 0)}}));
  }

  std::string file() const { return as_safetensors(json_text(header_, 0), data_); }

 private:
  template <typename T, std::size_t kSize>
  T one_of(const std::array<T, kSize>& choices) {
    return choices[random_() % kSize];
  }

  float magnitude() {
    return random_() % 8 != 0 ? one_of(std::array{0.5F, 1.0F, 3.0F})
                              : one_of(std::array{0.0F, 1e-42F, 1e-20F, 7e4F, 1e19F, 3e38F});
  }

  void add(const std::string& name, const std::vector<std::int64_t>& shape, const std::vector<float>& values) {
    const std::size_t start = data_.size();
    data_ += as_text(reinterpret_cast<const std::uint8_t*>(values.data()), values.size() * sizeof(float));
    append_member(
        header_, prefix_ + "/" + name,
        Json::object(
            {{"dtype", std::string("F32")}, {"shape", shape}, {"data_offsets", std::vector{start, data_.size()}}}));
  }

  void add_inputs(const Json& group, Json& inputs) {
    const std::string stem = formatted("inputs/{}/", inputs.size());
    const std::int64_t depth = group.at("depth").get<std::int64_t>();
    inputs.push_back(Json::object(
        {{"weights", group.at("weights")}, {"depth", depth}, {"rows", one_of(std::array{0, 1, 100, 1 << 30})}}));

    const float usual = magnitude();
    std::vector<float> energy(static_cast<std::size_t>(depth), usual);
    energy[random_() % energy.size()] = magnitude();
    for (const char* name : {"low", "high", "energy"}) add(stem + name, {depth}, energy);
    if (depth > kDeepestHessian) return;
    const float shared = std::min(usual, energy.front()) * one_of(std::array{0.0F, 0.01F, 0.01F, 0.5F, 1.0F, -0.001F});
    std::vector<float> triangle;
    for (std::size_t step = 0; step < energy.size(); ++step) {
      triangle.insert(triangle.end(), step, shared);
      triangle.push_back(energy[step]);
    }
    add(stem + "hessian", {std::ssize(triangle)}, triangle);
  }

  void add_ranges(const Json& extremes, Json& values) {
    std::vector<float> ends;
    for (const Json& group : extremes) {
      for (const Json& value : group) {
        values.push_back(value);
        ends.push_back(magnitude() * one_of(std::array{-1.0F, -1.0F, 0.0F, 0.1F}));
        ends.push_back(random_() % 32 == 0 ? std::numeric_limits<float>::infinity() : magnitude());
      }
    }
    add("ranges", {std::ssize(values), 2}, ends);
  }

  std::string prefix_;
  std::mt19937 random_;
  Json header_ = Json::object();
  std::string data_;
};

}  // namespace

std::filesystem::path invent_calibration(const std::filesystem::path& model, std::uint32_t seed) {
  const std::string outputs = write_instrumented_model(model, folder() / "instrumented.onnx", false, {});
  return put_file("stats.safetensors", Inventor(parse_json_object(outputs, "outputs.json"), seed).file());
}

}  // namespace onnxq::fuzz
