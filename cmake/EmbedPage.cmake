# cmake -DFOLDER=... -DOUTPUT=... -P EmbedPage.cmake: defines what report/html/page_data.h declares.

set(source "#include \"report/html/page_data.h\"\n")
function(embed name file)
  file(READ ${FOLDER}/${file} text)
  # The page's content security policy allows only the text with this hash.
  string(SHA256 hash "${text}")
  set(source "${source}const mpiwhy::html::Asset mpiwhy::html::${name} = {
    R\"asset(${text})asset\", \"${hash}\"};\n" PARENT_SCOPE)
endfunction()

embed(kStyle page.css)
embed(kScript page.js)
file(WRITE ${OUTPUT} "${source}")
