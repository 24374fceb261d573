// These functions take some adjacent columns in one chunk of rows; wave_jobs.h has the notation.
// `Columns` reads and writes them as one V, which is a vector on the CPU and a scalar on a GPU.
#pragma once

#include "common/wave_jobs.h"

namespace gclfast {

// Calls visit(k, rotation) for a group's waves. Each is the one before, turned further.
template <class Math, class V, class Visit>
GCLFAST_DEVICE void for_each_wave(V turns, V first, bool first_group, Visit visit) {
  const auto step = Math::rotation(turns);
  auto wave = step;
  if (!first_group) wave = Math::rotation(turns * first);
  GCLFAST_UNROLL
  for (int k = 0; k < kWaveGroup; ++k) {
    visit(k, wave);
    wave = wave.then(step);
  }
}

template <class Math, class T, class Columns>
GCLFAST_DEVICE void pass_over_chunk(const SumWaves<T>& job, int64_t chunk, Columns columns) {
  using V = decltype(columns.read(job.x[0]));
  const int64_t end = lesser<int64_t>((chunk + 1) * kWaveRows, job.x.rows);
  for (int64_t group = 0; group < job.groups; ++group) {
    V sums[2 * kWaveGroup] = {};
    const V first = T(group * kWaveGroup + 1) - V{};
    for (int64_t i = chunk * kWaveRows; i < end; ++i) {
      const V turns = columns.read(job.x[i]) * T(job.turns);
      for_each_wave<Math>(turns, first, group == 0, [&](int k, auto wave) {
        sums[2 * k] += wave.cosine;
        sums[2 * k + 1] += wave.sine;
      });
    }
    GCLFAST_UNROLL
    for (int k = 0; k < 2 * kWaveGroup; ++k) {
      columns.write(job.sums[(chunk * job.groups + group) * 2 * kWaveGroup + k], sums[k]);
    }
  }
}

template <class Math, class T, class Columns>
GCLFAST_DEVICE void pass_over_chunk(const WaveGradients<T>& job, int64_t chunk, Columns columns) {
  using V = decltype(columns.read(job.x[0]));
  const int64_t end = lesser<int64_t>((chunk + 1) * kWaveRows, job.x.rows);
  for (int64_t group = 0; group < job.groups; ++group) {
    V weights[2 * kWaveGroup];
    GCLFAST_UNROLL
    for (int k = 0; k < 2 * kWaveGroup; ++k) {
      weights[k] = columns.read(job.weights[group * 2 * kWaveGroup + k]);
    }
    const V first = T(group * kWaveGroup + 1) - V{};
    for (int64_t i = chunk * kWaveRows; i < end; ++i) {
      const V turns = columns.read(job.x[i]) * T(job.turns);
      V of_cosines = group ? columns.read(job.gradient[i]) : V{}, of_sines{};
      for_each_wave<Math>(turns, first, group == 0, [&](int k, auto wave) {
        of_cosines += weights[2 * k] * wave.cosine;
        of_sines += weights[2 * k + 1] * wave.sine;
      });
      columns.write(job.gradient[i], of_cosines + of_sines);
    }
  }
}

}  // namespace gclfast
