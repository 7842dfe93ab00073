#include "encode/write_tensors.h"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "encode/schedule.h"
#include "encode/scratch.h"
#include "encode/tiling.h"
#include "kernels/elements.h"

namespace onnxq {
namespace {

constexpr std::uint64_t kCopiedBytes = std::uint64_t{512} << 10;
// Tiles are read in pieces of this many elements, and each is searched for its extremes while it is in the cache.
constexpr std::uint64_t kPieceElements = std::uint64_t{64} << 10;
// What is surveyed is read twice. After this much, it is encoded while the system still has it in memory.
constexpr std::uint64_t kMostSurveyedBytes = std::uint64_t{256} << 20;
constexpr std::size_t kMostQueuedJobs = std::size_t{1} << 16;

void include(Extremes& extremes, std::span<const float> values) {
  const float largest = kernels::largest_magnitude(values);
  if (std::isfinite(largest)) {
    extremes.largest_finite = std::max(extremes.largest_finite, largest);
    return;
  }
  for (const float value : values) {
    extremes.has_nan |= std::isnan(value);
    extremes.has_infinity |= std::isinf(value);
    if (std::isfinite(value)) extremes.largest_finite = std::max(extremes.largest_finite, std::abs(value));
  }
}

std::uint64_t bytes_to_read(const SourceWork& source) {
  std::uint64_t walks = source.copies.empty() ? 0 : 1;
  for (const Pass& pass : source.passes) walks += pass.surveyed_ranges() > 0 ? 2U : 1U;
  return walks * source.bytes->size();
}

// Runs the sources in waves: first the surveys of a wave, then its copies and tiles.
class Writer {
 public:
  Writer(std::span<const Placement> placements, Workers& workers, std::uint64_t memory_each)
      : workers_(&workers), limit_(tile_limit(memory_each)), sources_(schedule(placements, limit_)) {
    while (scratches_.size() < workers.count()) scratches_.emplace_back(limit_ * kJobBytesPerElement);
  }

  std::vector<UnsuitedTensor> run() {
    std::uint64_t total = 0;
    for (const SourceWork& source : sources_) total += bytes_to_read(source);
    workers_->expect(total);
    extremes_.resize(sources_.size());
    for (std::size_t source = 0; source < sources_.size(); ++source) {
      queue(source);
      // Preparations can be large, so only those of one source are held at a time.
      if (surveyed_bytes_ >= kMostSurveyedBytes || surveyed_ranges_ >= limit_ / 2 || jobs_.size() >= kMostQueuedJobs ||
          !prepared_.empty()) {
        run_wave();
      }
    }
    run_wave();
    return unsuited();
  }

 private:
  struct Job {
    std::size_t source;
    const Pass* pass;  // Null for a copy.
    std::uint64_t index;
  };

  std::uint64_t copied_bytes() const { return std::min(kCopiedBytes, limit_ * kJobBytesPerElement); }

  void queue(std::size_t index) {
    SourceWork& source = sources_[index];
    if (!source.copies.empty()) {
      const std::uint64_t chunks = ceil_div(source.bytes->size(), copied_bytes());
      for (std::uint64_t chunk = 0; chunk < chunks; ++chunk) jobs_.push_back({index, nullptr, chunk});
    }
    for (Pass& pass : source.passes) {
      const std::uint64_t tiles = pass.tiling.count();
      for (std::uint64_t tile = 0; tile < tiles; ++tile) jobs_.push_back({index, &pass, tile});
      for (Task& task : pass.tasks) {
        task.preparation = task.encoder->prepare(*workers_);
        if (task.preparation) prepared_.push_back(&task);
      }
      if (pass.surveyed_ranges() == 0) continue;
      for (std::uint64_t tile = 0; tile < tiles; ++tile) survey_jobs_.push_back({index, &pass, tile});
      surveyed_bytes_ += source.bytes->size();
      surveyed_ranges_ += pass.surveyed_ranges();
      for (Task& task : pass.tasks) {
        if (task.surveyed_ranges == 0) continue;
        task.survey = std::make_unique<Survey>(task.surveyed_ranges);
        surveyed_.push_back(&task);
      }
    }
  }

  void run_wave() {
    run_jobs(survey_jobs_, &Writer::survey);
    for (Task* task : surveyed_) task->encoder->conclude(*task->survey);
    run_jobs(jobs_, &Writer::write);
    for (Task* task : surveyed_) task->survey.reset();
    for (Task* task : prepared_) task->preparation.reset();
    surveyed_.clear();
    prepared_.clear();
    surveyed_bytes_ = 0;
    surveyed_ranges_ = 0;
  }

  void run_jobs(std::vector<Job>& jobs, void (Writer::*work)(const Job&, Scratch&)) {
    workers_->for_each(jobs.size(), [&](std::size_t index, unsigned worker) {
      const Scratch::Scope scope(scratches_[worker]);
      (this->*work)(jobs[index], scratches_[worker]);
    });
    jobs.clear();
  }

  void survey(const Job& job, Scratch& scratch) {
    const Tile tile = read_tile(job, false, scratch);
    for (const Task& task : job.pass->tasks) {
      const Scratch::Scope scope(scratch);
      if (task.survey) task.encoder->survey(tile, *task.survey, scratch);
    }
    advance(job, tile);
  }

  void write(const Job& job, Scratch& scratch) {
    if (job.pass == nullptr) {
      copy(sources_[job.source], job.index, scratch);
      return;
    }
    const Tile tile = read_tile(job, job.pass == &sources_[job.source].passes.front(), scratch);
    for (const Task& task : job.pass->tasks) {
      const Scratch::Scope scope(scratch);
      task.encoder->encode(tile, {task.survey.get(), task.preparation.get()}, task.outputs, scratch);
    }
    advance(job, tile);
  }

  void copy(const SourceWork& source, std::uint64_t chunk, Scratch& scratch) {
    const std::uint64_t offset = chunk * copied_bytes();
    const auto bytes = scratch.take<std::byte>(std::min(copied_bytes(), source.bytes->size() - offset));
    source.bytes->read(offset, bytes);
    for (const Placement* placement : source.copies) placement->file->write(placement->offset + offset, bytes);
    workers_->advance(bytes.size());
  }

  Tile read_tile(const Job& job, bool with_extremes, Scratch& scratch) {
    const Tensor& tensor = *job.pass->tasks.front().encoder->source();
    const Shape& matrix = job.pass->tiling.matrix;
    const Region region = job.pass->tiling.region(job.index);
    const auto values = scratch.take<float>(region.size());
    const std::uint64_t band = ceil_div(kPieceElements, region.columns.size);
    Extremes found;
    for (std::uint64_t row = 0; row < region.rows.size; row += band) {
      const Region piece{{region.rows.first + row, std::min(band, region.rows.size - row)}, region.columns};
      const auto own = values.subspan(row * region.columns.size, piece.size());
      read_region(tensor, matrix.columns, piece, own);
      if (with_extremes) include(found, own);
    }
    if (with_extremes) {
      const std::scoped_lock lock(extremes_mutex_);
      Extremes& known = extremes_[job.source];
      known = {std::max(known.largest_finite, found.largest_finite), known.has_nan || found.has_nan,
               known.has_infinity || found.has_infinity};
    }
    return {matrix, region, values};
  }

  void advance(const Job& job, const Tile& tile) {
    workers_->advance(sources_[job.source].bytes->size() / tile.matrix.size() * tile.values.size());
  }

  const Encoder* first_unsuited(std::size_t source) const {
    for (const Pass& pass : sources_[source].passes) {
      for (const Task& task : pass.tasks) {
        if (!task.encoder->suits(extremes_[source])) return task.encoder;
      }
    }
    return nullptr;
  }

  std::vector<UnsuitedTensor> unsuited() const {
    std::vector<UnsuitedTensor> found;
    for (std::size_t source = 0; source < sources_.size(); ++source) {
      if (const Encoder* encoder = first_unsuited(source)) found.push_back({encoder->source(), extremes_[source]});
    }
    return found;
  }

  Workers* workers_;
  std::uint64_t limit_;  // Of a tile, in elements.
  std::vector<SourceWork> sources_;
  std::vector<Scratch> scratches_;  // For each worker.
  std::mutex extremes_mutex_;
  std::vector<Extremes> extremes_;  // For each source.

  // The wave that is being gathered.
  std::vector<Job> survey_jobs_;
  std::vector<Job> jobs_;
  std::vector<Task*> surveyed_;
  std::vector<Task*> prepared_;
  std::uint64_t surveyed_bytes_ = 0;
  std::uint64_t surveyed_ranges_ = 0;
};

}  // namespace

std::vector<UnsuitedTensor> write_tensors(std::span<const Placement> placements, Workers& workers) {
  return write_tensors(placements, workers, workers.memory_each());
}

std::vector<UnsuitedTensor> write_tensors(std::span<const Placement> placements, Workers& workers,
                                          std::uint64_t memory_each) {
  return Writer(placements, workers, memory_each).run();
}

}  // namespace onnxq
