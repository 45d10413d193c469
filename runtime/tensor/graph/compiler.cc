#include "runtime/tensor/graph/compiler.h"

#include <bit>
#include <set>
#include <utility>

namespace ropewalk::tensor::graph {
namespace {

// The whole module, and not a hash of it, so that no two can be made to collide.
class Key {
 public:
  Key(const SourceModule& source, const CompileOptions& options, std::string_view scope) {
    Add(scope);
    for (const int number : {options.num_replicas, options.num_partitions, +options.use_spmd}) {
      Add(number);
    }
    Add(source.bound);
    Add(source.functions);
  }

  std::string Take() && { return std::move(bytes_); }

 private:
  void Add(int64_t number) { bytes_.append(reinterpret_cast<const char*>(&number), sizeof number); }
  void Add(std::string_view text) {
    Add(std::ssize(text));
    bytes_ += text;
  }
  void Add(const std::string& text) { Add(std::string_view(text)); }
  template <typename T>
  void Add(const std::vector<T>& items) {
    Add(std::ssize(items));
    for (const T& item : items) Add(item);
  }
  void Add(const Spec& spec) {
    Add(ToString(spec));
    Add(spec.packed ? static_cast<int>(*spec.packed) : -1);
  }
  void Add(const Value& value) {
    Add(static_cast<int>(value.data.index()));
    if (const auto* list = value.As<Value::List>()) return Add(*list);
    if (const auto* real = value.As<double>()) return Add(std::bit_cast<int64_t>(*real));
    Add(ToString(value));
  }
  void Add(const Operand& operand) {
    for (const int number : {static_cast<int>(operand.kind), operand.op, operand.index})
      Add(number);
    if (!operand.literal) return;
    Add(operand.literal.spec());
    Add(std::string_view(operand.literal.data<char>(), operand.literal.bytes()));
  }
  void Add(const SourceOp& op) {
    Add(op.name);
    Add(op.inputs);
    Add(op.options.end() - op.options.begin());
    for (const auto& [name, value] : op.options) {
      Add(name);
      Add(value);
    }
  }
  void Add(const SourceFunction& function) {
    Add(function.name);
    Add(function.arguments);
    Add(function.ops);
    Add(function.results);
    Add(function.result_specs);
  }

  std::string bytes_;
};

int64_t HostBytes(const CompiledModule& compiled) {
  size_t bytes = sizeof compiled + compiled.source_text.size() + compiled.compiled_text.size();
  std::set<const std::byte*> literals;
  for (const Function& function : compiled.module.functions) {
    bytes += function.values.size() * sizeof(Spec);
    for (const Node& node : function.nodes) {
      bytes += sizeof node + ItemCount(node) * sizeof(Value);
      if (node.fusion) bytes += node.fusion->steps.size() * sizeof node;
      if (node.literal && literals.insert(node.literal.data()).second)
        bytes += node.literal.bytes();
    }
  }
  return static_cast<int64_t>(bytes);
}

}  // namespace

StatusOr<std::shared_ptr<const CompiledModule>> Compile(const SourceModule& source,
                                                        const CompileOptions& options,
                                                        const Context& context) {
  if (options.num_replicas < 1 || options.num_partitions < 1) {
    return InvalidArgument("num_replicas is {} and num_partitions is {}, but both must be positive",
                           options.num_replicas, options.num_partitions);
  }
  auto compiled = std::make_shared<CompiledModule>();
  compiled->options = options;
  Module& module = compiled->module;
  RW_ASSIGN_OR_RETURN(module, Verify(source, options.num_replicas));
  if (module.Find("main") == nullptr) return InvalidArgument("the module has no function main");
  compiled->source_text = Print(module);

  RW_RETURN_IF_ERROR(Simplify(module, context));
  Function& main = module.main();
  if (options.use_spmd || options.num_partitions > 1) {
    Partition(main, options.num_partitions);
    RemoveDeadCode(main);
  }
  RW_RETURN_IF_ERROR(context.Check());
  HoistToLoad(main);
  FuseElementwise(main);
  RemoveDeadCode(main);
  RW_ASSIGN_OR_RETURN(compiled->plan, PlanBuffers(main));

  compiled->compiled_text = Print(module, &compiled->plan);
  compiled->host_bytes = HostBytes(*compiled);
  return {std::move(compiled)};
}

StatusOr<CompileCache::Found> CompileCache::Compile(const SourceModule& source,
                                                    const CompileOptions& options,
                                                    std::string_view scope,
                                                    const Context& context) {
  Entry entry{Key(source, options, scope).Take(), nullptr};
  std::unique_lock lock(mutex_);
  if (const auto known = index_.find(entry.key); known != index_.end()) {
    entries_.splice(entries_.begin(), entries_, known->second);
    return Found{known->second->compiled, true};
  }
  lock.unlock();
  RW_ASSIGN_OR_RETURN(entry.compiled, graph::Compile(source, options, context));
  Found found{entry.compiled, false};

  lock.lock();
  if (entry.bytes() > max_bytes_ || index_.contains(entry.key)) return found;
  bytes_ += entry.bytes();
  entries_.push_front(std::move(entry));
  index_[entries_.front().key] = entries_.begin();
  while (bytes_ > max_bytes_) {
    bytes_ -= entries_.back().bytes();
    index_.erase(entries_.back().key);
    entries_.pop_back();
  }
  return found;
}

}  // namespace ropewalk::tensor::graph
