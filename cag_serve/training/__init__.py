BASE_MODELS = {
    "english": "distilbert/distilbert-base-uncased",
    "multilingual": "distilbert/distilbert-base-multilingual-cased",
}
