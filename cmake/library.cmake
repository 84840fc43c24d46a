# kogia::kogia: the layers as one library that shows only include/kogia. Installed, it is shared,
# so that its users need none of our dependencies' headers. Inside another project it is static,
# so that there is nothing to ship.
if(PROJECT_IS_TOP_LEVEL)
  add_library(kogia_library SHARED)
else()
  add_library(kogia_library STATIC)
endif()
add_library(kogia::kogia ALIAS kogia_library)

foreach(layer IN LISTS kogia_library_layers)
  target_sources(kogia_library PRIVATE $<TARGET_OBJECTS:kogia_${layer}>)
  target_link_libraries(kogia_library PRIVATE kogia_${layer})
endforeach()
target_compile_features(kogia_library PUBLIC cxx_std_20)
target_include_directories(kogia_library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(kogia_library PROPERTIES OUTPUT_NAME kogia EXPORT_NAME kogia
                      VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
