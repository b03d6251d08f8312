#!/usr/bin/env bash
# A folder includes only itself and those before it, and the public headers include no heavy library.
set -euo pipefail
source_dir=$1 build_dir=$2 compiler=$3
cd "$source_dir"

layers=(base abstract ops ir io gradients backends tape transforms graph scalar solvers codegen devices nn onnx plugin)
failed=0
refuse() {
  if grep -rnE "#include [<\"]$2" "$1"; then
    echo "^ $3"
    failed=1
  fi
}

for i in "${!layers[@]}"; do
  [[ -d ${layers[i]} ]] || continue
  later=$(IFS='|' && echo "${layers[*]:i+1}")
  refuse "${layers[i]}" "spool/($later|spool\.h)[/>]" "${layers[i]}/ comes before that"
  refuse "${layers[i]}" '(\.\./|[a-z_/]+\.h")' "the library includes its headers as <spool/...>"
done
refuse backends spool/gradients/ "back ends know nothing of gradients"
for folder in tape transforms; do refuse $folder spool/backends/ "transforms know nothing of back ends"; done

refuse graph spool/backends/ "the compiler names no back end"
system_headers='(unistd|fcntl|dlfcn|dirent|pthread|sched|spawn|windows|sys/[a-z]+)\.h'
if grep -rnE "#include <$system_headers>" "${layers[@]}" | grep -v '^base/platform/'; then
  echo "^ only base/platform/ calls the operating system"
  failed=1
fi

# Exactly the headers that the manual's own need are installed.
prefix=$(mktemp -d)
trap 'rm -rf "$prefix"' EXIT
cmake --install "$build_dir" --component headers --prefix "$prefix" >/dev/null
entries=(spool.h devices/{cuda,eigen,mpi,nccl}.h plugin/{abi,remote}.h scalar/real.h)
diff <("$compiler" -std=c++20 -MM -MG -I "$build_dir/include" -x c++ "${entries[@]/#/$build_dir/include/spool/}" |
  grep -oE 'include/spool/[a-z_/]+\.h' | sort -u) <(cd "$prefix" && find include -name '*.h' | sort) || failed=1

if "$compiler" -std=c++20 -M -I "$build_dir/include" -x c++ spool.h | grep -E 'Eigen|hwy/|nlohmann|hash_map|unordered_map$'; then
  echo "^ spool.h must not pull that in"
  failed=1
fi
exit $failed
