#pragma once

// kogia._core mirrors include/kogia, and the package in kogia/ gives it Python's manners.

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <filesystem>
#include <vector>

// The name and the pointer of a member, or the name and the value of an enumerator.
#define KOGIA_MEMBER(type, name) #name, &type::name
#define KOGIA_VALUE(type, name) #name, type::name

namespace kogia::python {

namespace nb = nanobind;

using Ids = std::vector<std::int32_t>;
using Path = std::filesystem::path;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

// A class of results, which prints its members.
template <class Type>
nb::class_<Type> record(nb::module_& module, const char* name) {
  return nb::class_<Type>(module, name).def("__repr__", [name](nb::handle self) {
    nb::list members;
    for (const nb::handle entry : self.type().attr("__dict__").attr("items")()) {
      const nb::object key = entry[0];
      if (nb::str(key).c_str()[0] == '_') continue;
      if (const nb::object value = self.attr(key); !value.is_none())
        members.append(nb::str("{}={!r}").format(key, value));
    }
    return nb::str("{}({})").format(name, nb::str(", ").attr("join")(members));
  });
}

void bind_model(nb::module_& module);
void bind_generation(nb::module_& module);
void bind_chat(nb::module_& module);
void bind_training(nb::module_& module);

}  // namespace kogia::python
