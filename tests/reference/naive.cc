#include "tests/reference/naive.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace ropewalk::naive {

Vector MatVec(std::span<const float> weights, std::span<const float> x) {
  Vector y(weights.size() / x.size());
  for (size_t row = 0; row < y.size(); ++row) {
    for (size_t i = 0; i < x.size(); ++i) y[row] += double{weights[row * x.size() + i]} * x[i];
  }
  return y;
}

Vector Normalize(std::span<const float> x, bool centered, double epsilon) {
  const double mean = centered ? std::accumulate(x.begin(), x.end(), 0.0) / x.size() : 0;
  double variance = 0;
  for (const float value : x) variance += (value - mean) * (value - mean) / x.size();
  Vector y;
  for (const float value : x) y.push_back((value - mean) / std::sqrt(variance + epsilon));
  return y;
}

double Silu(double x) { return x / (1 + std::exp(-x)); }

double Gelu(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

Vector Rotate(std::span<const float> head, const Vector& angles, bool neighbours) {
  Vector y(head.begin(), head.end());
  for (size_t i = 0; i < angles.size(); ++i) {
    const size_t a = neighbours ? 2 * i : i;
    const size_t b = neighbours ? 2 * i + 1 : i + angles.size();
    y[a] = head[a] * std::cos(angles[i]) - head[b] * std::sin(angles[i]);
    y[b] = head[a] * std::sin(angles[i]) + head[b] * std::cos(angles[i]);
  }
  return y;
}

Vector LogSoftmax(const Vector& scores) {
  const double max = std::ranges::max(scores);
  double total = 0;
  for (const double score : scores) total += std::exp(score - max);
  Vector logs;
  for (const double score : scores) logs.push_back(score - max - std::log(total));
  return logs;
}

Vector Attend(const Vector& query, std::span<const Vector> keys, std::span<const Vector> values) {
  Vector scores;
  for (const Vector& key : keys) {
    scores.push_back(std::inner_product(key.begin(), key.end(), query.begin(), 0.0) /
                     std::sqrt(query.size()));
  }
  const Vector logs = LogSoftmax(scores);
  Vector y(query.size());
  for (size_t t = 0; t < keys.size(); ++t) {
    const double weight = std::exp(logs[t]);
    for (size_t i = 0; i < y.size(); ++i) y[i] += weight * values[t][i];
  }
  return y;
}

Vector Distribution(std::span<const float> logits, double temperature, int top_k, double top_p,
                    double min_p) {
  std::vector<int> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int token) { return std::pair(-logits[token], token); });
  if (top_k > 0 && top_k < std::ssize(order)) order.resize(top_k);
  Vector scores;
  for (const int token : order) scores.push_back(logits[token] / temperature);
  const Vector logs = LogSoftmax(scores);

  Vector shares(logits.size());
  double kept = 0;
  for (size_t i = 0; i < order.size() && kept < top_p && std::exp(logs[i] - logs[0]) >= min_p;
       ++i) {
    kept += shares[order[i]] = std::exp(logs[i]);
  }
  for (double& share : shares) share /= kept;
  return shares;
}

}  // namespace ropewalk::naive
