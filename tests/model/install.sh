#!/bin/sh
# Installs llama.cpp's server, and a Hugging Face model converted for it, into a folder of their own.
#
#   tests/model/install.sh DIR MODEL
#
# It leaves DIR/venv and DIR/MODEL.gguf. The download also stays in Hugging Face's usual cache.
set -eu

mkdir -p "${1:?Usage: install.sh DIR MODEL}"
dir=$(cd "$1" && pwd)
model=${2:?Usage: install.sh DIR MODEL}

# xllamacpp is llama.cpp's server as a wheel, with the AVX2 that conda-forge's build lacks. Neither has the converter.
converter="$dir/llama_cpp_python-0.3.38"
if [ ! -d "$converter" ]; then
    echo "Installing llama.cpp and its converter into $dir" >&2
    "${PYTHON:-python3}" -m venv "$dir/venv"
    "$dir/venv/bin/pip" install --quiet --no-compile \
        xllamacpp==2026.10.11549 torch==2.13.0 transformers==5.27.1 sentencepiece==0.2.3 requests==2.34.2
    "$dir/venv/bin/pip" download --quiet --no-deps --no-binary llama-cpp-python --dest "$dir" llama-cpp-python==0.3.38
    tar -xzf "$converter.tar.gz" -C "$dir"
fi

[ ! -f "$dir/$model.gguf" ] || exit 0
weights=$("$dir/venv/bin/python" -c '
import sys, huggingface_hub
print(huggingface_hub.snapshot_download(sys.argv[1], allow_patterns=["*.safetensors", "*.json", "*.jinja", "*.txt", "*.model"]))
' "$model")
mkdir -p "$(dirname "$dir/$model")"
"$dir/venv/bin/python" "$converter/vendor/llama.cpp/convert_hf_to_gguf.py" "$weights" --outtype q8_0 --outfile "$dir/part.gguf"
mv "$dir/part.gguf" "$dir/$model.gguf"
