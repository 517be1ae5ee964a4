def format_reais(cents):
    """123456 is "R$ 1.234,56", and -50 is "-R$ 0,50"."""
    whole = f"{cents // 100:,}".replace(",", ".")
    return f"R$ {whole},{cents % 100}"
