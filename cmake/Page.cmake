# Builds the style and the script of the --html page into the report library.

set(page_folder ${PROJECT_SOURCE_DIR}/src/report/html)
set(page_data ${PROJECT_BINARY_DIR}/generated/page_data.cpp)
add_custom_command(OUTPUT ${page_data}
  DEPENDS ${page_folder}/page.css ${page_folder}/page.js ${CMAKE_CURRENT_LIST_DIR}/EmbedPage.cmake
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${page_folder} -DOUTPUT=${page_data}
          -P ${CMAKE_CURRENT_LIST_DIR}/EmbedPage.cmake
  VERBATIM)
add_library(mpiwhy_page_data STATIC ${page_data})
target_link_libraries(mpiwhy_page_data PRIVATE mpiwhy_settings)
target_link_libraries(mpiwhy_report PRIVATE mpiwhy_page_data)
