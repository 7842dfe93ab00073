#include "encode/schedule.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "encode/tiling.h"

namespace onnxq {
namespace {

ElementType type_of(const Pass& pass) { return pass.tasks.front().encoder->source()->type; }

// Groups tasks by the matrix that they see, in passes whose tiles are not chosen yet.
std::vector<Pass> group_by_matrix(std::vector<Task> tasks) {
  // Those that take any shape come last, and join the first group of their type.
  std::ranges::stable_partition(tasks, [](const Task& task) { return !task.encoder->takes_any_shape(); });
  std::vector<Pass> groups;
  for (Task& task : tasks) {
    const Encoder& encoder = *task.encoder;
    auto group = std::ranges::find_if(groups, [&](const Pass& other) {
      return type_of(other) == encoder.source()->type &&
             (encoder.takes_any_shape() || other.tiling.matrix == encoder.matrix());
    });
    if (group == groups.end()) group = groups.insert(group, {.tiling = {.matrix = encoder.matrix()}});
    group->tasks.push_back(std::move(task));
  }
  return groups;
}

std::vector<Pass> plan_passes(std::vector<Task> tasks, std::uint64_t tile_limit) {
  std::vector<Pass> passes;
  for (Pass& group : group_by_matrix(std::move(tasks))) {
    std::vector<const Encoder*> encoders;
    encoders.reserve(group.tasks.size());
    for (const Task& task : group.tasks) encoders.push_back(task.encoder);
    const std::vector<Shape> tiles = choose_tiles(group.tiling.matrix, encoders, tile_limit);
    const auto earlier = std::ssize(passes);
    for (std::size_t i = 0; i < tiles.size(); ++i) {
      auto pass = std::find_if(passes.begin() + earlier, passes.end(),
                               [&](const Pass& other) { return other.tiling.tile == tiles[i]; });
      if (pass == passes.end()) pass = passes.insert(pass, {.tiling = {group.tiling.matrix, tiles[i]}});
      group.tasks[i].surveyed_ranges = encoders[i]->surveyed_ranges(tiles[i]);
      pass->tasks.push_back(std::move(group.tasks[i]));
    }
  }
  return passes;
}

}  // namespace

std::uint64_t Pass::surveyed_ranges() const {
  std::uint64_t total = 0;
  for (const Task& task : tasks) total += task.surveyed_ranges;
  return total;
}

std::vector<SourceWork> schedule(std::span<const Placement> placements, std::uint64_t tile_limit) {
  std::vector<SourceWork> sources;
  std::vector<std::vector<Task>> tasks;  // For each source.
  std::unordered_map<const Bytes*, std::size_t> indices;
  for (const Placement& placement : placements) {
    const Bytes* bytes = placement.bytes ? placement.bytes.get() : placement.encoder->source()->bytes.get();
    const auto [entry, is_new] = indices.try_emplace(bytes, sources.size());
    if (is_new) {
      sources.push_back({.bytes = bytes});
      tasks.emplace_back();
    }
    if (placement.bytes) {
      sources[entry->second].copies.push_back(&placement);
      continue;
    }
    std::vector<Task>& own = tasks[entry->second];
    auto task = std::ranges::find(own, placement.encoder.get(), &Task::encoder);
    if (task == own.end()) task = own.insert(task, {.encoder = placement.encoder.get()});
    task->outputs.add(placement);
  }
  for (std::size_t i = 0; i < sources.size(); ++i) sources[i].passes = plan_passes(std::move(tasks[i]), tile_limit);
  return sources;
}

}  // namespace onnxq
