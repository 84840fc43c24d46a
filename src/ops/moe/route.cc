#include "ops/moe/route.h"

#include "ops/pass/observer.h"

namespace kogia {

Routes route(Pass& pass, Tensor logits, const Router& router, Size layer) {
  Backend& backend = pass.backend();
  const RouterConfig& config = router.config;
  check_shapes("route", logits.cols == config.experts &&
                            (!router.table || logits.rows == pass.plan().ids().tensor.rows));
  const auto timed = backend.timed("route");
  const Routes routes{pass.tensor(logits.rows, config.chosen, Format::i32),
                      pass.tensor(logits.rows, config.chosen)};
  const bool keeps_scores = pass.tape() != nullptr || pass.observer() != nullptr;
  const RouteJob job{router,
                     pass.plan().ids(),
                     logits,
                     routes,
                     keeps_scores ? pass.tensor(logits.rows, logits.cols) : Tensor{},
                     pass.plan().given_routes(layer, config.chosen)};
  backend.route(job);
  const auto experts_on_host = [&backend, routes] {
    return backend.to_host(routes.experts).host<std::int32_t>();
  };
  if (pass.observer() != nullptr) {
    pass.observer()->routed(backend.to_host(job.scores).host(), router.bias.host(),
                            experts_on_host(), backend.to_host(routes.weights).host());
  }
  if (pass.tape() == nullptr) return routes;

  pass.record([job](Backward& backward) { backward.route_backward(job); });
  pass.tape()->record_loss([&pass, job, experts_on_host, layer](Backward& backward) {
    const TrainContext& context = pass.tape()->context();
    if (!job.router.table) backward.balance_loss(pass.plan(), job, context);
    std::vector<Size>& load = context.measurements->expert_load[layer];
    load.resize(job.logits.cols);
    const IndexView experts = experts_on_host();
    for (const auto expert : std::span(experts.data, experts.rows * experts.cols)) ++load[expert];
    if (context.take_routes) context.take_routes(layer, experts);
  });
  return routes;
}

}  // namespace kogia
