import { tour } from "./tour.mjs";

tour(process.argv[2]).then((seen) => console.log(JSON.stringify(seen)));
