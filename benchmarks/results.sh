#!/usr/bin/env bash
# Measures the boards of docs/results.md: results.sh DATA [OUT [BOARD...]]. Then: python manual/generate.py --scores OUT
# DATA holds FLO-resnet50/, CUB-vgg/, DTD-clip/, SUN397-clip/, TEP/ and CUB50-images.zip. Runs that have finished in OUT are skipped.
set -euo pipefail
data=$1 out=${2:-runs/results}
shift $(($# < 2 ? $# : 2))
flo=$data/FLO-resnet50 cub=$data/CUB-vgg dtd=$data/DTD-clip sun=$data/SUN397-clip

# sweep "METHOD..." "DATASET..." [FLAG...] adds to the board that is being measured.
sweep() {
    zoo sweep $(printf -- '--method %s ' $1) $(printf -- '--dataset %s ' $2) --seeds 0-2 --device cpu --ray local --out "$out/$board" "${@:3}"
}

cub50() {  # NAME [FLAG...] imports the photos, and prints the data set's folder
    local files=$out/data/CUB50
    [ -d "$files" ] || python -m zipfile -e "$data/CUB50-images.zip" "$out/data"
    [ -d "$out/data/$1" ] || zoo data import "$out/data/$1" --images "$files/images" --classes "$files/classes.csv" \
        --split "$files/split.csv" "${@:2}" >&2
    echo "$out/data/$1"
}
resnet18() { cub50 CUB50-resnet18 --backbone resnet18.a1_in1k; }
resnet50() { cub50 CUB50-resnet50 --backbone resnet50.a1_in1k; }

features() {
    local all="cegzsl tik blend eszsl sae dap conse devise ale sje cnzsl cadavae zla fclswgan fvaegan tfvaegan cegzsl-basic zerodiff"
    sweep "$all" "$flo $cub"
    sweep "$all" "$cub" --semantics sent
    sweep "sae cegzsl fclswgan fvaegan tfvaegan cadavae zla tik zerodiff" "$sun"  # on which no preset was tuned
    sweep cegzsl "$flo $cub" --features tik
}

photos() {
    sweep "sae blend tik dazle transzero psvma" "$(resnet18) $(resnet50)"
    sweep blend "$(resnet18) $(resnet50)" --features dazle
    sweep blend "$(resnet18) $(resnet50)" --features psvma
    sweep tfvaegan "$(resnet18)"
    sweep "blend tfvaegan" "$(resnet18)" --features finetune
}

closed() {  # what the networks add to their closed forms
    sweep dazle "$(resnet18) $(resnet50)" --set main.optimiser.rate=1e-12 --epochs 1
    sweep fclswgan "$flo $cub" --set joint.optimisers.generator.rate=1e-12 --epochs 1
    sweep fclswgan "$flo $cub" --set classifier.warm=0 --set classifier.least_steps=300 --set classifier.most_steps=600
}

sensors() {
    for group in groupA att groupC groupD; do
        sweep blend "$data/TEP" --semantics "$group"
    done
}

names() {
    sweep "blend zeroshot gda tipadapter clap genzsl" "$dtd $sun $(cub50 CUB50-siglip)"
}

unlabelled() {
    sweep "blend transclip bivaegan" "$flo $cub $dtd $sun" --unlabelled test --seeds 0
    sweep "blend transclip bivaegan" "$cub" --semantics sent --unlabelled test --seeds 0
}

shots() {
    sweep blend "$flo $cub" --grid shots=0,1,5 --seeds 0
    sweep blend "$cub" --semantics sent --grid shots=0,1,5 --seeds 0
}

ablate() { zoo ablate "$1" --dataset "$2" --device cpu --ray local --out "$out/$board" "${@:3}"; }
cegzsl() { ablate cegzsl "$flo"; }
tik() { ablate tik "$cub"; }
instance() { ablate tik "$(resnet18)" --input images --drop instance; }
rate() { sweep tik "$(resnet18)" --input images --set main.optimisers.embedder.rate=5e-4; }

for board in ${@:-features photos closed sensors names unlabelled shots cegzsl tik instance rate}; do
    "$board"
done
