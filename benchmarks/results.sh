#!/usr/bin/env bash
# Regenerates the tables of docs/results.md: results.sh DATA [OUT [methods|chain|ablations|photos]...]
# DATA holds FLO-resnet50/, CUB-vgg/ and CUB50-images.zip. Runs that have finished in OUT are skipped.
set -euo pipefail
data=$1 out=${2:-runs/results}
shift $(($# < 2 ? $# : 2))
flo=$data/FLO-resnet50 cub=$data/CUB-vgg
common=(--seeds 0-2 --device cpu)
on_ray=("${common[@]}" --ray local)

methods() {
    local all=()
    for name in cegzsl tik blend eszsl sae conse devise ale sje cnzsl cadavae zla fclswgan fvaegan tfvaegan cegzsl-basic; do
        all+=(--method "$name")
    done
    zoo sweep "${all[@]}" --dataset "$flo" --dataset "$cub" "${on_ray[@]}" --out "$out/methods/att"
    zoo sweep "${all[@]}" --dataset "$cub" --semantics sent "${on_ray[@]}" --out "$out/methods/sent"
}

chain() {
    zoo sweep --method cegzsl --features tik --dataset "$flo" --dataset "$cub" "${on_ray[@]}" --out "$out/chain"
}

ablations() {
    zoo ablate tik --dataset "$cub" "${on_ray[@]}" --out "$out/ablations/tik"
    zoo ablate cegzsl --dataset "$flo" "${on_ray[@]}" --out "$out/ablations/cegzsl"
}

photos() {
    local files=$out/CUB50-files
    if [ ! -d "$out/CUB50" ]; then
        python -m zipfile -e "$data/CUB50-images.zip" "$files"
        zoo data import "$out/CUB50" --images "$files/CUB50/images" --classes "$files/CUB50/classes.csv" \
            --split "$files/CUB50/split.csv" --backbone resnet18.a1_in1k
    fi
    zoo sweep --method tik --grid input=features,images --dataset "$out/CUB50" "${common[@]}" --out "$out/photos"
}

for table in ${@:-methods chain ablations photos}; do
    "$table" >&2
    zoo report "$out/$table" --format md
done
