ropewalk_library(jinja
  SOURCES access.cc arguments.cc arithmetic.cc budget.cc compare.cc evaluator.cc
          expression_parser.cc filters.cc format.cc globals.cc json_reader.cc json_writer.cc
          lexer.cc loop.cc methods.cc parser.cc renderer.cc repr.cc scopes.cc sequence_filters.cc
          strings.cc tests.cc text.cc unicode.cc value.cc
  DEPS fmt::fmt nlohmann_json::nlohmann_json PkgConfig::UTF8PROC)
# Rendering is a small part of a request, and this shortens the build.
target_compile_options(ropewalk_jinja PRIVATE -O1)

ropewalk_library(chat_template SOURCES ../chat_template.cc DEPS ropewalk_base ropewalk_jinja)
