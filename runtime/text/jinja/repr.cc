#include "runtime/text/jinja/operations.h"

#include <algorithm>
#include <cmath>

#include "runtime/text/jinja/error.h"
#include "runtime/text/jinja/objects.h"
#include "runtime/text/jinja/unicode.h"

namespace ropewalk::jinja {
namespace {

std::string FloatRepr(double number) {
  if (std::isnan(number)) return "nan";
  Budget::Spend(4);
  // fmt picks the same digits and the same notation as Python.
  const std::string digits = fmt::format("{}", number);
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

std::string ReprEscape(char32_t c, char quote) {
  if (c == '\\' || c == static_cast<char32_t>(quote)) return {'\\', static_cast<char>(c)};
  if (c == '\n') return "\\n";
  if (c == '\r') return "\\r";
  if (c == '\t') return "\\t";
  if (IsPrintable(c)) return {};
  const uint32_t code = c;
  if (code <= 0xFF) return fmt::format("\\x{:02x}", code);
  return code <= 0xFFFF ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
}

class ReprWriter {
 public:
  void Write(const Value& value) {
    const DepthGuard guard(depth_, 2 * kMaxValueDepth, "values are nested");
    if (value.text()) return WriteText(*value.text());
    if (value.list()) return WriteList(*value.list());
    if (value.dict()) return WriteDict(*value.dict());
    if (value.object()) return WriteObject(value);
    if (value.is_bool()) {
      out.Append(value.IsTrue() ? "True" : "False");
    } else if (value.is_int()) {
      out.Append(std::to_string(value.AsInteger()));
    } else if (value.is_float()) {
      out.Append(FloatRepr(value.AsNumber()));
    } else {
      out.Append(value.type_name());
    }
  }

  Text out;

 private:
  void WriteText(const Text& text) {
    const bool use_double =
        Find(text.view(), "'") != kNotFound && Find(text.view(), "\"") == kNotFound;
    const std::string_view quote = use_double ? "\"" : "'";
    if (text.is_markup()) out.Append("Markup(");
    out.Append(quote).Append(Substitute(text, [&](char32_t c) { return ReprEscape(c, quote[0]); }));
    out.Append(quote).Append(text.is_markup() ? ")" : "");
  }

  void WriteList(const List& list) {
    if (list.kind() == List::kRange) FailUnsupported("printing a range is not supported");
    const bool tuple = list.kind() == List::kTuple;
    if (list.is_dict_view()) out.Append(Value(list).type_name()).Append("(");
    out.Append(tuple ? "(" : "[");
    for (const Value& item : list) {
      if (&item != list.begin()) out.Append(", ");
      Write(item);
    }
    if (tuple && list.size() == 1) out.Append(",");
    out.Append(tuple ? ")" : "]").Append(list.is_dict_view() ? ")" : "");
  }

  void WriteDict(const Dict& dict) {
    if (std::find(open_.begin(), open_.end(), &dict) != open_.end()) {
      out.Append("{...}");
      return;
    }
    open_.push_back(&dict);
    out.Append("{");
    for (const Dict::Entry& entry : dict.entries()) {
      if (&entry != dict.entries().data()) out.Append(", ");
      Write(entry.key);
      out.Append(": ");
      Write(entry.value);
    }
    out.Append("}");
    open_.pop_back();
  }

  void WriteObject(const Value& value) {
    if (const auto* integer = value.object_as<BigInteger>()) {
      out.Append(integer->digits);
      return;
    }
    out.Append("<").Append(value.type_name());
    if (const auto* space = value.object_as<Namespace>()) {
      out.Append(" ");
      WriteDict(space->attributes);
    }
    out.Append(">");
  }

  int depth_ = 0;
  std::vector<const Dict*> open_;  // being written, so a cycle if met again
};

}  // namespace

Text ToText(const Value& value) {
  if (value.text()) return *value.text();
  return value.is_undefined() ? Text() : Repr(value);
}

Text Repr(const Value& value) {
  ReprWriter writer;
  writer.Write(value);
  return writer.out;
}

std::string Quoted(std::string_view name) {
  const std::string_view start = name.substr(0, ByteOffset(name, 60));
  return std::string(Repr(Text(start)).view()) + (start.size() < name.size() ? "..." : "");
}

}  // namespace ropewalk::jinja
