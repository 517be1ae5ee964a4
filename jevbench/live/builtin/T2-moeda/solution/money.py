def format_reais(cents):
    reais, rest = divmod(abs(cents), 100)
    whole = f"{reais:,}".replace(",", ".")
    sign = "-" if cents < 0 else ""
    return f"{sign}R$ {whole},{rest:02}"
