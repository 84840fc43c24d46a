// From routes to the experts' tasks, and back to one row for each token.

namespace kogia::cuda::kernels {

// One block. An expert's routes come in any order, which no result depends on. Its place may be set
// at any time, so it is read once. Shared memory has a place and a word for each expert, and a word
// for each warp.
KOGIA_DEVICE void group_routes(const GroupJob& job) {
  auto* const places = shared_as<const std::byte*>();
  int* const counts = shared_as<int>(8 * job.experts);
  int* const room = counts + job.experts;
  for (int e = thread_index(); e < job.experts; e += block_threads()) counts[e] = 0;
  for (int i = thread_index(); i < job.task_count; i += block_threads()) job.tasks[i].tokens = 0;
  for (int i = thread_index(); i < job.arrival_count; i += block_threads()) job.arrivals[i] = 0;
  sync_block();
  for (int i = thread_index(); i < job.route_count; i += block_threads()) {
    add_atomically(counts + job.routes[i], 1);
  }
  sync_block();
  const int each = pieces_of(job.experts, block_threads());
  const int begin = least(thread_index() * each, job.experts);
  const int end = least(begin + each, job.experts);
  int routes = 0;
  int tasks = 0;
  for (int e = begin; e < end; ++e) {
    places[e] = counts[e] > 0 ? read_from_host(job.places + e) : nullptr;
    if (places[e] == nullptr) counts[e] = 0;
    routes += counts[e];
    tasks += pieces_of(counts[e], job.task_tokens);
  }
  routes = sum_before(routes, room);
  tasks = sum_before(tasks, room);
  for (int e = begin; e < end; ++e) {
    const int count = counts[e];
    for (int done = 0; done < count; done += job.task_tokens) {
      job.tasks[tasks++] = {places[e], routes + done, least(job.task_tokens, count - done)};
    }
    counts[e] = routes;
    routes += count;
  }
  sync_block();
  for (int i = thread_index(); i < job.route_count; i += block_threads()) {
    const bool is_here = places[job.routes[i]] != nullptr;
    if (is_here) job.sorted[add_atomically(counts + job.routes[i], 1)] = i;
    if (job.missed != nullptr) job.missed[i] = is_here ? 0 : 1;
  }
}

KOGIA_DEVICE void combine_octet(const CombineJob& job, int token, int col) {
  float sums[8] = {};
  float values[8];
  KOGIA_UNROLL_4
  for (int i = 0; i < job.terms; ++i) {
    const int route = token * job.terms + i;
    const int slot = job.slots != nullptr ? job.slots[route] : route;
    const float weight = job.weights.data != nullptr ? row_of(job.weights, token)[i] : 1;
    if (job.missed != nullptr && job.missed[route] != 0) {
      Word words[8];
      load_four_from_host(row_of(job.from_host, route) + col, words);
      load_four_from_host(row_of(job.from_host, route) + col + 4, words + 4);
      KOGIA_UNROLL_ALL
      for (int j = 0; j < 8; ++j) values[j] = float_of(words[j]);
    } else {
      load_octet(row_of(job.results, slot), job.results.format, col, job.out.cols, values);
    }
    KOGIA_UNROLL_ALL
    for (int j = 0; j < 8; ++j) sums[j] = fmaf(weight, values[j], sums[j]);
  }
  load_octet(job.shared, token, col, values);
  KOGIA_UNROLL_ALL
  for (int j = 0; j < 8; ++j) sums[j] += values[j];
  store_octet(sums, job.out, token, col);
}

KOGIA_DEVICE void combine(const CombineJob& job) {
  const Cell cell = own_octet(job.out.cols);
  if (cell.inside) combine_octet(job, cell.row, cell.col);
}

}  // namespace kogia::cuda::kernels
