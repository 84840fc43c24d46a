kogia_layer(report
  SOURCES axis.cc candidates.cc charts.cc compare.cc comparison.cc comparison_page.cc curve.cc
          escape.cc inspection.cc page.cc plan_page.cc predictions.cc recipe_config.cc recorder.cc
          report.cc shown.cc training_charts.cc
  USES train)
kogia_cold(kogia_report)

# The inspection page's files, as the three strings of a Page::Application.
set(scripts data.js draw.js attention.js matrix.js heads.js indexer.js experts.js mixing.js
            predictions.js lens.js text.js page.js)
set(parts "")
foreach(files IN ITEMS page.html page.css "${scripts}")
  string(APPEND parts "R\"file(")
  foreach(file IN LISTS files)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS inspection/${file})
    file(READ inspection/${file} text)
    string(APPEND parts "${text}")
  endforeach()
  string(APPEND parts ")file\",\n")
endforeach()
file(CONFIGURE OUTPUT inspection_files.inc CONTENT "@parts@" @ONLY)
target_include_directories(kogia_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
