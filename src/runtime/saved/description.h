#pragma once
#include "runtime/module.h"
#include "support/value.h"

/// A module as named values, in which nothing depends on the order of a struct's fields or of an enum's members.
/// The names are the saved format, which docs/deployment.md describes: add to them, and never change one.
namespace stratir::runtime {

/// Of the user's files it keeps only the lines that messages may show.
[[nodiscard]] Dict describe_module(ModuleData data);
/// A field that is missing keeps its default, and one that is unknown is passed over.
[[nodiscard]] ModuleData module_from(const Dict& description);

}  // namespace stratir::runtime
