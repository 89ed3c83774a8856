#!/usr/bin/env bash
# Regenerates the tables of docs/results.md: results.sh DATA [OUT [methods|unseen|starts|tables|chain|ablations|shared|settings|photos]...]
# DATA holds FLO-resnet50/, CUB-vgg/, DTD-clip/, SUN397-clip/, TEP/ and CUB50-images.zip. Runs that have finished in OUT are skipped.
set -euo pipefail
data=$1 out=${2:-runs/results}
shift $(($# < 2 ? $# : 2))
flo=$data/FLO-resnet50 cub=$data/CUB-vgg
on_ray=(--seeds 0-2 --device cpu --ray local)

methods() {
    local all=()
    for name in cegzsl tik blend eszsl sae dap conse devise ale sje cnzsl cadavae zla fclswgan fvaegan tfvaegan cegzsl-basic; do
        all+=(--method "$name")
    done
    zoo sweep "${all[@]}" --dataset "$flo" --dataset "$cub" "${on_ray[@]}" --out "$out/methods/att"
    zoo sweep "${all[@]}" --dataset "$cub" --semantics sent "${on_ray[@]}" --out "$out/methods/sent"
}

unseen() {  # a set on which no preset was tuned
    zoo sweep $(printf -- '--method %s ' sae cegzsl fclswgan fvaegan tfvaegan cadavae zla tik) --dataset "$data/SUN397-clip" \
        "${on_ray[@]}" --out "$out/unseen"
}

starts() {  # fclswgan's closed form with no training, and its trained generator under a softmax from random weights
    local same=(--method fclswgan --dataset "$flo" --dataset "$cub" "${on_ray[@]}")
    zoo sweep "${same[@]}" --set joint.optimisers.generator.rate=1e-12 --epochs 1 --out "$out/starts/generator"
    zoo sweep "${same[@]}" --set classifier.warm=0 --set classifier.least_steps=300 --set classifier.most_steps=600 \
        --out "$out/starts/softmax"
}

tables() {
    for group in groupA att groupC groupD; do
        zoo sweep --method blend --dataset "$data/TEP" --semantics "$group" "${on_ray[@]}" --out "$out/tables/$group"
    done
}

chain() {
    zoo sweep --method cegzsl --features tik --dataset "$flo" --dataset "$cub" "${on_ray[@]}" --out "$out/chain"
}

ablations() {
    zoo ablate tik --dataset "$cub" "${on_ray[@]}" --out "$out/ablations/tik"
    zoo ablate cegzsl --dataset "$flo" "${on_ray[@]}" --out "$out/ablations/cegzsl"
}

cub50() {
    local files=$out/CUB50-files/CUB50 name=$1
    shift
    [ -d "$files" ] || python -m zipfile -e "$data/CUB50-images.zip" "$out/CUB50-files"
    [ -d "$out/$name" ] || zoo data import "$out/$name" --images "$files/images" --classes "$files/classes.csv" \
        --split "$files/split.csv" "$@"
}

shared() {
    cub50 CUB50-siglip
    zoo sweep --method blend --method zeroshot --method gda --method tipadapter --method clap --method genzsl \
        --dataset "$data/DTD-clip" --dataset "$data/SUN397-clip" --dataset "$out/CUB50-siglip" "${on_ray[@]}" --out "$out/shared"
}

settings() {
    local sets=(--dataset "$flo" --dataset "$cub" --dataset "$data/DTD-clip" --dataset "$data/SUN397-clip")
    local pooled=(--method blend --method transclip --method bivaegan --unlabelled test --device cpu --ray local)
    zoo sweep "${pooled[@]}" "${sets[@]}" --out "$out/settings/pool"
    zoo sweep "${pooled[@]}" --dataset "$cub" --semantics sent --out "$out/settings/pool-sent"
    zoo sweep --method blend --grid shots=0,1,2,5,10 "${sets[@]}" --device cpu --ray local --out "$out/settings/shots"
    zoo sweep --method blend --grid shots=0,1,2,5,10 --dataset "$cub" --semantics sent --device cpu --ray local \
        --out "$out/settings/shots-sent"
}

photos() {
    cub50 CUB50 --backbone resnet18.a1_in1k
    zoo sweep --method tik --dataset "$out/CUB50" "${on_ray[@]}" --out "$out/photos/frozen"
    zoo ablate tik --input images --drop instance --dataset "$out/CUB50" "${on_ray[@]}" --out "$out/photos/trained"
}

for table in ${@:-methods unseen starts tables chain ablations shared settings photos}; do
    "$table" >&2
    zoo report "$out/$table" --format md
done
