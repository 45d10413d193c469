ropewalk_library(jinja
  SOURCES access.cc budget.cc evaluator.cc expression_parser.cc filters.cc format.cc globals.cc
          json.cc lexer.cc methods.cc objects.cc operators.cc parser.cc renderer.cc repr.cc
          sequence_filters.cc strings.cc tests.cc text.cc unicode.cc value.cc
  DEPS ropewalk_base PkgConfig::UTF8PROC)
# Rendering is a small part of a request, and this shortens the build.
target_compile_options(ropewalk_jinja PRIVATE -O1)
