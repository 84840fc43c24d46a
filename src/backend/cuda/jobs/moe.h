#pragma once

#include "backend/cuda/jobs/activations.h"

namespace kogia::cuda {

enum class Score : std::uint8_t { softmax, sigmoid, sqrt_softplus };

struct RouteJob {
  FloatView logits;
  const float* bias;       // or null
  const std::byte* table;  // [vocabulary, chosen], if the experts go by token id
  const int* ids;          // or null, if the table has a row for each token
  IndexView experts;
  FloatView weights;
  float* scores;    // [tokens, experts], or null
  int entry_bytes;  // of the table
  int groups;
  int chosen_groups;
  int group_best;
  int warps;  // of a block, that take a token each
  float scale;
  Score score;
  bool normalised;
  char spare[6] = {};
};

// Some of one expert's routes.
struct ExpertTask {
  const std::byte* place;
  int first;  // among the sorted routes
  int tokens;
};

// Sorts routes by expert, and cuts them into tasks. Those that are left over have no tokens.
struct GroupJob {
  const int* routes;
  const std::byte* const* places;  // [experts], null for those that are not here
  int* missed;                     // [routes], or null
  int* sorted;
  ExpertTask* tasks;
  int* arrivals;  // are set to 0
  int arrival_count;
  int experts;
  int route_count;
  int task_tokens;
  int task_count;
  char spare[4] = {};
};

// out = Σ weight · result + shared, over each token's `terms` routes.
struct CombineJob {
  const int* slots;  // if set, each route's row of `results`
  Activations results;
  FloatView weights;   // or empty for ones
  Activations shared;  // or empty
  Activations out;
  int terms;
  char spare[4] = {};
  // If set, the results of missed routes are the host's, whose rows are whole octets.
  const int* missed = nullptr;
  FloatView from_host{};
};

#define KOGIA_MOE_KERNELS(X)                        \
  X(route, RouteJob, warp_lanes, 1, route)          \
  X(group, GroupJob, most_threads, 1, group_routes) \
  X(combine, CombineJob, full_block, 4, combine)

}  // namespace kogia::cuda
