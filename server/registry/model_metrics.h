#pragma once

#include <prometheus/metric_family.h>

#include <vector>

namespace ropewalk::server::registry {

class ModelRegistry;

// Adds what is read from the models at each scrape. Nothing is kept in between, so a model's series
// leave with it.
void CollectModelMetrics(const ModelRegistry& models,
                         std::vector<prometheus::MetricFamily>& families);

}  // namespace ropewalk::server::registry
