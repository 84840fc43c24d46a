#include "kogia/error.h"
#include "kogia/train.h"
#include "python/interrupts.h"

NB_MODULE(_core, module) {
  namespace nb = nanobind;
  // Objects that a notebook or a daemon thread holds at exit are no leak.
  nb::set_leak_warnings(false);
  module.attr("version") = KOGIA_VERSION;
  module.def("check_signals", kogia::python::check_signals);
  module.def("interrupt_other_threads", kogia::python::interrupt_other_threads);

  // A message may quote bytes that are not UTF-8.
  const auto add_error = [&]<class Type>(const char* name, nb::handle base) {
    const nb::handle type = nb::exception<Type>(module, name, base);
    nb::register_exception_translator(
        [](const std::exception_ptr& thrown, void* raised) {
          try {
            std::rethrow_exception(thrown);
          } catch (const Type& error) {
            PyErr_Format(static_cast<PyObject*>(raised), "%s", error.what());
          }
        },
        type.ptr());
    return type;
  };
  const nb::handle error = add_error.operator()<kogia::Error>("Error", PyExc_RuntimeError);
  add_error.operator()<kogia::Diverged>("Diverged", error);

  kogia::python::bind_model(module);
  kogia::python::bind_generation(module);
  kogia::python::bind_chat(module);
  kogia::python::bind_training(module);
}
