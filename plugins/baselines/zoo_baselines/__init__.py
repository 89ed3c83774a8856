"""The field's baselines, and the parts that several methods share."""

from pathlib import Path

from zoo_core.interfaces.hooks import PartEntry, hookimpl

PARTS = [
    ("scaler", "minmax", "scalers:MinMax", "Each dimension to [0, 1]"),
    ("scaler", "unit", "scalers:Unit", "Each row to one length"),
    ("scaler", "centred", "scalers:Centred", "Each row to unit length, centred, and to one length again"),
    ("scaler", "principal", "scalers:Principal", "Square root, unit length, leading principal components"),
    ("scaler", "principal_sets", "scalers:PrincipalSets", "The same, for each of several sets of features"),
    ("scaler", "span", "scalers:Span", "Class vectors, centred and cut to the seen classes' span"),
    ("embedder", "identity", "embedders:Identity", "The features themselves"),
    ("generator", "mlp", "generator:MLPGenerator", "Conditional MLP with one hidden layer"),
    ("critic", "mlp", "critic:MLPCritic", "Conditional WGAN critic; closed-form gradient penalty"),
    ("loss", "wasserstein", "wgan:Wasserstein", "The critic's mean on synthetic rows less that on real ones"),
    ("loss", "gradient_penalty", "wgan:GradientPenalty", "Keeps the critic's slope near 1"),
    ("loss", "adversarial", "wgan:Adversarial", "The generator's side of the WGAN"),
    ("scaler", "standard", "scalers:Standard", "Each dimension to mean 0 and deviation 1"),
    ("scaler", "deviations", "scalers:Deviations", "Each dimension's robust z-score, damped, and its size"),
    ("scaler", "deviation_sizes", "scalers:DeviationSizes", "The sizes of those z-scores alone"),
    ("embedder", "decoded", "feedback:Decoded", "TF-VAEGAN's descriptor decoder, beside the features"),
    ("embedder", "latent", "cada:Latent", "CADA-VAE's encoder of features"),
    ("generator", "vae", "vaegan:VAEGenerator", "The conditional MLP as a VAE's decoder"),
    ("generator", "feedback_vae", "feedback:FeedbackGenerator", "That decoder, with TF-VAEGAN's feedback"),
    ("comparator", "bilinear", "ranking:Bilinear", "x'Wa"),
    (
        "comparator",
        "class_norm",
        "class_norm:ClassNormCosine",
        "Cosine to CN-ZSL's class-normalised prototypes",
    ),
    (
        "module",
        "seen_softmax",
        "teacher:SeenSoftmax",
        "f-CLSWGAN's classifier of real features (slot: teacher)",
    ),
    ("module", "vae_encoder", "vaegan:Encoder", "f-VAEGAN's encoder (slot: encoder)"),
    ("module", "feedback", "feedback:Feedback", "TF-VAEGAN's feedback network (slot: feedback)"),
    ("module", "cada_coders", "cada:Coders", "CADA-VAE's class encoder and two decoders (slot: coders)"),
    ("loss", "adaptive_penalty", "wgan:AdaptivePenalty", "The gradient penalty, with a weight that adapts"),
    ("loss", "sum_hinge", "ranking:SumHinge", "DeViSE's sum of ranking violations"),
    ("loss", "rank_hinge", "ranking:RankHinge", "ALE's rank-weighted violations"),
    ("loss", "max_hinge", "ranking:MaxHinge", "SJE's largest violation"),
    ("loss", "teacher_entropy", "teacher:TeacherEntropy", "Cross-entropy of the teacher on features"),
    ("loss", "vae_reconstruction", "vaegan:Reconstruction", "The VAE's reconstruction error"),
    ("loss", "vae_divergence", "vaegan:CodeDivergence", "The VAE's KL term"),
    ("loss", "descriptor_error", "feedback:DescriptorError", "The error of the decoded class vector"),
    ("loss", "own_reconstruction", "cada:OwnReconstruction", "Each modality decoded from its own code"),
    (
        "loss",
        "cross_reconstruction",
        "cada:CrossReconstruction",
        "Each modality decoded from the other's code",
    ),
    ("loss", "latent_divergence", "cada:LatentDivergence", "KL of both modalities' codes"),
    ("loss", "latent_alignment", "cada:LatentAlignment", "The distance between the two modalities' codes"),
    ("classifier", "eszsl", "closed_form:ESZSL", "ESZSL's bilinear map, in closed form"),
    ("classifier", "sae", "closed_form:SAE", "The semantic autoencoder, in closed form"),
    ("classifier", "dap", "dap:DAP", "A linear discriminant for each yes/no attribute"),
    ("classifier", "fdat", "dap:FDAT", "Naive Bayes for each yes/no attribute, on its leading directions"),
    ("classifier", "conse", "conse:ConSE", "A mix of the likeliest seen classes' vectors"),
    ("classifier", "zla", "zla:ZLA", "Prototypes trained with logit adjustment, for any generator"),
    ("classifier", "latent_softmax", "cada:LatentSoftmax", "Linear softmax on CADA-VAE's sampled codes"),
    ("classifier", "softmax", "softmax:Softmax", "Linear softmax on real and synthetic embeddings"),
    ("classifier", "nearest", "nearest:Nearest", "The class that the comparator scores highest"),
]


@hookimpl
def zoo_parts() -> list[PartEntry]:
    return [PartEntry(role, name, f"{__name__}.{target}", summary) for role, name, target, summary in PARTS]


@hookimpl
def zoo_recipes() -> list[Path]:
    return sorted(Path(__file__).parent.glob("recipes/*.toml"))
