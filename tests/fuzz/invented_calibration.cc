#include "invented_calibration.h"

#include <array>
#include <limits>
#include <nlohmann/json.hpp>
#include <random>
#include <vector>

#include "base/text.h"
#include "formats/json/escaped_names.h"
#include "formats/json/json.h"
#include "measure/files.h"
#include "support.h"

namespace onnxq::fuzz {
namespace {

constexpr std::int64_t kDeepestHessian = 128;

class Inventor {
 public:
  Inventor(const InstrumentedFile& file, std::uint32_t seed)
      : outputs_(file.instrumented), prefix_(file.fingerprint), random_(seed + 1) {
    Json model = Json::object({{"name", std::string("model.onnx")},
                               {"inputs", Json::array()},
                               {"values", Json::array()},
                               {"histograms", Json::array()}});
    for (const auto& group : outputs_.inputs) add_inputs(group, model.at("inputs"));
    add_ranges(model.at("values"));
    for (const auto& copy : outputs_.copies) {
      Json& names = model.at("histograms");
      add(formatted("histograms/{}", names.size()), {3, 2}, {-magnitude(), 5, 0, magnitude(), magnitude(), 100});
      const std::size_t channels = std::size_t{8} << names.size() % 4;
      add(formatted("means/{}", names.size()), {static_cast<std::int64_t>(channels)},
          std::vector(channels, magnitude()));
      names.emplace_back(name_of(copy.value));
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

  std::string name_of(ValueId value) const { return escaped(outputs_.model.values.name(value)); }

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

  void add_inputs(const InstrumentedModel::Inputs& group, Json& inputs) {
    const std::string stem = formatted("inputs/{}/", inputs.size());
    const std::int64_t depth = group.depth;
    Json weights = Json::array();
    for (const ValueId weight : group.weights) weights.push_back(name_of(weight));
    inputs.push_back(
        Json::object({{"weights", weights}, {"depth", depth}, {"rows", one_of(std::array{0, 1, 100, 1 << 30})}}));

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

  void add_ranges(Json& values) {
    std::vector<float> ends;
    for (const auto& group : outputs_.extremes) {
      for (const ValueId value : group.values) {
        values.push_back(name_of(value));
        ends.push_back(magnitude() * one_of(std::array{-1.0F, -1.0F, 0.0F, 0.1F}));
        ends.push_back(random_() % 32 == 0 ? std::numeric_limits<float>::infinity() : magnitude());
      }
    }
    add("ranges", {std::ssize(values), 2}, ends);
  }

  const InstrumentedModel& outputs_;
  std::string prefix_;
  std::mt19937 random_;
  Json header_ = Json::object();
  std::string data_;
};

}  // namespace

std::filesystem::path invent_calibration(const std::filesystem::path& model, std::uint32_t seed) {
  Workers workers(1, QuantizeOptions().memory);
  const InstrumentedFile file = write_instrumented(model, folder() / "instrumented.onnx", {}, workers);
  return put_file("stats.safetensors", Inventor(file, seed).file());
}

}  // namespace onnxq::fuzz
