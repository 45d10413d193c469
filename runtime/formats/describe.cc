#include "runtime/formats/describe.h"

#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>
#include <string_view>
#include <type_traits>

#include "base/text.h"
#include "runtime/formats/progress.h"

namespace ropewalk::formats {
namespace {

using OrderedJson = nlohmann::ordered_json;

constexpr size_t kMaxListedItems = 16;
constexpr size_t kMaxShownBytes = 80;

struct Totals {
  void Add(const TensorInfo& tensor) {
    ++tensors;
    parameters += tensor.rows() * tensor.columns();
    bytes += tensor.bytes();
  }

  int64_t tensors = 0;
  int64_t parameters = 0;
  int64_t bytes = 0;
};

struct Summary {
  explicit Summary(const Checkpoint& model)
      : format(model.folder() ? "safetensors" : "gguf"),
        architecture(model.metadata().GetString("general.architecture").value_or("unknown")) {
    for (const TensorInfo& tensor : model.tensors()) {
      all.Add(tensor);
      by_type[Info(tensor.type).name].Add(tensor);
    }
  }

  std::string format;
  std::string architecture;
  Totals all;
  std::map<std::string_view, Totals> by_type;
};

template <typename T>
OrderedJson ToJson(const T& value) {
  if constexpr (kIsArray<T>) {
    OrderedJson items = OrderedJson::array();
    for (const auto& item : value) items.push_back(ToJson<typename T::value_type>(item));
    return items;
  } else if constexpr (std::is_same_v<T, float>) {
    // Through its shortest spelling, so that 1e-05 does not become 9.999999747378752e-06.
    return std::strtod(fmt::format("{}", value).c_str(), nullptr);
  } else {
    return value;
  }
}

// Zero for a scalar.
size_t Length(const MetadataValue& value) {
  return std::visit(
      []<typename T>(const T& held) -> size_t {
        if constexpr (kIsArray<T>) return held.size();
        return 0;
      },
      value);
}

OrderedJson ValueToJson(const MetadataValue& value) {
  if (Length(value) > kMaxListedItems) {
    return {{"type", TypeName(value)}, {"length", Length(value)}};
  }
  return std::visit([](const auto& held) { return ToJson(held); }, value);
}

std::string Dump(const OrderedJson& json, int indent) {
  return json.dump(indent, ' ', false, OrderedJson::error_handler_t::replace);
}

std::string ValueToText(const MetadataValue& value) {
  if (Length(value) > kMaxListedItems) {
    return fmt::format("{} of {} items", TypeName(value), Length(value));
  }
  std::string text = Dump(ValueToJson(value), -1);
  if (text.size() <= kMaxShownBytes) return text;
  size_t end = kMaxShownBytes;
  while ((text[end] & 0xC0) == 0x80) --end;
  return text.substr(0, end) + "...";
}

}  // namespace

std::string DescribeAsText(const Checkpoint& model, const std::filesystem::path& path,
                           bool list_tensors) {
  const Summary summary(model);
  std::string out;
  const auto line = [&out]<typename... Args>(fmt::format_string<Args...> format, Args&&... args) {
    out += Printable(fmt::format(format, std::forward<Args>(args)...)) + '\n';
  };
  line("path          {}", path.string());
  line("format        {}", summary.format);
  line("architecture  {}", summary.architecture);
  line("parameters    {}", summary.all.parameters);
  line("weights       {} in {} tensors", FormatBytes(summary.all.bytes), summary.all.tensors);
  for (const auto& [type, totals] : summary.by_type) {
    line("  {:<12}{} in {} tensors", type, FormatBytes(totals.bytes), totals.tensors);
  }
  out += "\nmetadata\n";
  for (const auto& [key, value] : model.metadata().entries()) {
    line("  {:<42} {}", key, ValueToText(value));
  }
  if (!list_tensors) return out;
  out += "\ntensors\n";
  for (const TensorInfo& tensor : model.tensors()) {
    line("  {:<42} {:<5} [{}]", tensor.name, Info(tensor.type).name, fmt::join(tensor.shape, ", "));
  }
  return out;
}

std::string DescribeAsJson(const Checkpoint& model, const std::filesystem::path& path,
                           bool list_tensors) {
  const Summary summary(model);
  OrderedJson out = {{"path", path.string()},
                     {"format", summary.format},
                     {"architecture", summary.architecture},
                     {"parameters", summary.all.parameters},
                     {"tensor_count", summary.all.tensors},
                     {"bytes", summary.all.bytes},
                     {"types", OrderedJson::object()},
                     {"metadata", OrderedJson::object()}};
  for (const auto& [type, totals] : summary.by_type) {
    out["types"][std::string(type)] = {{"tensor_count", totals.tensors}, {"bytes", totals.bytes}};
  }
  for (const auto& [key, value] : model.metadata().entries()) {
    out["metadata"][key] = ValueToJson(value);
  }
  if (list_tensors) {
    OrderedJson& tensors = out["tensors"] = OrderedJson::array();
    for (const TensorInfo& tensor : model.tensors()) {
      tensors.push_back({{"name", tensor.name},
                         {"type", Info(tensor.type).name},
                         {"shape", tensor.shape},
                         {"bytes", tensor.bytes()}});
    }
  }
  return Dump(out, 2) + '\n';
}

}  // namespace ropewalk::formats
